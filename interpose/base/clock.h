#pragma once

#include <cstdint>
#include <ctime>

namespace gpuwatch {

// Milliseconds since the epoch. The coarse clock costs a few nanoseconds, and moves every 1-4 ms.
inline int64_t Now() {
  timespec time;
  clock_gettime(CLOCK_REALTIME_COARSE, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
}

}  // namespace gpuwatch
