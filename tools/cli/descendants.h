#pragma once

#include <map>
#include <set>
#include <string>

namespace gpuwatch {

// Looks among our descendants for processes that run without the library. They leave no marker,
// so a check would otherwise pass without having seen them.
class Descendants {
 public:
  // Makes orphans our children, so that they stay in sight.
  Descendants();

  void Poll(int command_pid);
  // Their names. One that lives less than a few polls may be missed.
  [[nodiscard]] const std::set<std::string>& unwatched() const { return unwatched_; }
  // Gives those that outlive the command a moment to end, and returns how many are left.
  [[nodiscard]] int Outlast();

 private:
  std::map<int, int> strikes_;
  std::set<std::string> unwatched_;
};

}  // namespace gpuwatch
