// What the gpuwatch program does for a process that spills, while that process waits.
#pragma once

#include <string>

#include "report/reader/capture_file.h"

namespace gpuwatch {

// Writes the run's limit on host memory, unless another of its processes has.
void SettleSpillLimit(CaptureFile& file);

// Writes what is known of the step on each GPU that has spilled. `is_first` is for a GPU's first
// spill, which is announced.
void FollowSpill(CaptureFile& file, bool is_first);

}  // namespace gpuwatch
