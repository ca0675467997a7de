#pragma once

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

#ifdef __clang__
#define GPUWATCH_LOCKING(attribute) __attribute__((attribute))
#else
#define GPUWATCH_LOCKING(attribute)
#endif
#define GUARDED_BY(mutex) GPUWATCH_LOCKING(guarded_by(mutex))
#define REQUIRES(mutex) GPUWATCH_LOCKING(requires_capability(mutex))
// For a lambda, into which the analysis can't follow a lock.
#define UNDER_CALLERS_LOCK GPUWATCH_LOCKING(no_thread_safety_analysis)

namespace gpuwatch {

// Constant-initialised and never destroyed, so it works before our constructor and during exit.
// It is seldom contended, so a waiter naps and is never woken: that makes unlocking a plain store.
class GPUWATCH_LOCKING(capability("mutex")) Mutex {
  friend class Lock;

  [[gnu::noinline]] void Wait() {
    for (int tries = 0;
         held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire);
         ++tries) {
      // Not libc's nanosleep, which is a cancellation point.
      constexpr timespec kNap = {0, 20'000};
      if (tries >= 1000) syscall(SYS_nanosleep, &kNap, nullptr);
    }
  }

  std::atomic<bool> held_ = false;
};

class GPUWATCH_LOCKING(scoped_lockable) Lock {
 public:
  explicit Lock(Mutex& mutex) GPUWATCH_LOCKING(acquire_capability(mutex)) : mutex_(mutex) {
    if (mutex_.held_.exchange(true, std::memory_order_acquire)) mutex_.Wait();
  }
  ~Lock() GPUWATCH_LOCKING(release_capability()) {
    mutex_.held_.store(false, std::memory_order_release);
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  Mutex& mutex_;
};

// File calls are cancellation points, and a thread cancelled in one would keep our locks for good.
class NoCancel {
 public:
  NoCancel() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  ~NoCancel() { pthread_setcancelstate(previous_, nullptr); }
  NoCancel(const NoCancel&) = delete;
  NoCancel& operator=(const NoCancel&) = delete;

 private:
  int previous_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace gpuwatch
