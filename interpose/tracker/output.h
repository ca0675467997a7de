// Where this process's files go.
#pragma once

#include "interpose/base/text.h"

namespace gpuwatch {

struct Output {
  Path folder;
  bool copy_out = false;  // the folder that was asked for is not safe to map
  int error = 0;          // why `folder` can't be used
};
// Makes the folder.
Output CaptureFolder();

// Under a check, leaves proof that this process was watched, or that its recording failed.
void MarkWatched();
void MarkFailed();
// The same for a PyTorch that was built without CUDA, and so would pass any check.
void MarkIfCpuOnly();

}  // namespace gpuwatch
