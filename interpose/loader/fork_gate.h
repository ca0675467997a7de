#pragma once

namespace gpuwatch {

// Hold one around anything that walks the loader's list of modules. A child forked meanwhile would
// inherit the list's lock held, and hang in its first dlopen. They may be nested.
class NoFork {
 public:
  NoFork();
  ~NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;

  // For pthread_atfork. No wait is endless, since either side may hold a lock that the other needs.
  static void BeforeFork();
  static void InParent();
  static void InChild();
};

}  // namespace gpuwatch
