#pragma once

#include <algorithm>

#include "interpose/capture/layout.h"

namespace gpuwatch::capture {

inline Sample Merge(const Sample& earlier, const Sample& later) {
  return {earlier.tick, earlier.time, std::min(earlier.floor, later.floor),
          std::max(earlier.ceiling, later.ceiling), std::max(earlier.largest, later.largest)};
}

// Adds one allocation.
template <int N>
[[gnu::always_inline]] inline void Extend(Series<N>& series, const Sample& sample) {
  if (series.allocations >> series.shift == N) {
    for (int i = 0; i < N / 2; ++i) {
      series.samples[i] = Merge(series.samples[2 * i], series.samples[2 * i + 1]);
    }
    ++series.shift;
  }
  const uint64_t index = series.allocations >> series.shift;
  Sample& slot = series.samples[index];
  slot = index << series.shift == series.allocations ? sample : Merge(slot, sample);
  ++series.allocations;
}

}  // namespace gpuwatch::capture
