// Which memory the program's kernels use, as far as their arguments show. Any word of an argument
// may be an address. A mistake here costs time, and can never change a result.
#pragma once

#include <cstdint>

#include "interpose/spill/driver_call.h"

namespace gpuwatch::spill {

// A clock that all GPUs share. It starts at 1, and advances whenever one of them ends a step.
using Epoch = uint32_t;
inline constexpr Epoch kAlways = UINT32_MAX;  // a captured graph may be replayed at any time
Epoch EpochNow();
Epoch NextEpoch();

// Arguments are read only during a capture, and while some GPU has asked, with 1, and not yet -1.
void WatchLaunches(int change);
void NoteLaunch(CUfunction function, void** parameters, void** extra);

// When an address in this range was last an argument, or 0.
Epoch LastMention(Address start, Bytes bytes);

}  // namespace gpuwatch::spill
