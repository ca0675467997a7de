// Keeps the program away from its memory while pages move. Every launch and copy passes the gate,
// and a move closes it, waits for the GPUs to finish their work, and opens it again.
#pragma once

#include <cstdint>

namespace gpuwatch::spill {

// Around each call of the program's that gives a GPU work.
class Passage {
 public:
  Passage();
  ~Passage();
  Passage(const Passage&) = delete;
  Passage& operator=(const Passage&) = delete;
};

// While one exists and is true, no GPU of the process has work, and none can be given any.
class Standstill {
 public:
  Standstill();
  ~Standstill();
  Standstill(const Standstill&) = delete;
  Standstill& operator=(const Standstill&) = delete;

  explicit operator bool() const { return reached_; }

 private:
  bool closed_ = false;
  bool reached_ = false;
};

// With 1 before a stream begins to capture a graph, and with -1 once it has stopped.
void CountCaptures(int change);
bool IsCapturing();

// Waits for the thread's own context, and for the GPUs that have a bit in `others`, as cuMemFree
// does. False during a capture, which a wait would break.
bool AwaitWork(uint64_t others);

// For when the program may give a GPU work that a standstill wouldn't hold or wait for.
void NeverMove();
bool MayMove();

// For a forked child, whose parent may have been moving pages.
void ForgetGate();

}  // namespace gpuwatch::spill
