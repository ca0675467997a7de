// What a process did with its GPUs between two moments of its own choosing, such as the start and
// the end of one test. The library gives it to the program as hex. Its stacks are the capture's.
#pragma once

#include "interpose/capture/layout.h"

namespace gpuwatch::capture {

struct SpanAllocation {
  Origin origin;
  Ordinal ordinal;
  uint32_t padding;
  Bytes bytes;  // 0 if there was no such allocation
  Millis time;
};

struct Span {
  uint64_t events_before;  // the length of the device story when it began
  Millis began;
  SpanAllocation first;
  // The most that the span's own allocations held at once on one GPU, and the one that got there.
  Bytes peak;
  SpanAllocation at_peak;
};

}  // namespace gpuwatch::capture
