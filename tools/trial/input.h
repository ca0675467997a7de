// Gives each trial the same standard input, though a pipe can be read only once.
#pragma once

#include <thread>

namespace gpuwatch::trial {

// One trial's standard input, for as long as this exists.
class Input {
 public:
  // A terminal is read only where the user can see what the command asks.
  explicit Input(bool reads_terminal);
  ~Input();
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  // For the command. It is closed on exec.
  [[nodiscard]] int descriptor() const { return descriptor_; }
  // The end that feeds it, or -1. A forked process must close it, or the input would never end.
  [[nodiscard]] int other_end() const { return feeding_; }
  // Call it once the command has been forked, since it starts a thread.
  void Feed();

 private:
  int descriptor_ = -1;
  int feeding_ = -1;  // the other end, where `descriptor_` is a pipe
  std::jthread feeder_;
};

}  // namespace gpuwatch::trial
