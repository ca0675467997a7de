// Questions for a driver that the program has already started. None creates a context or touches
// a stream.
#pragma once

#include <cuda.h>

#include <optional>

#include "interpose/base/text.h"
#include "interpose/capture/layout.h"

namespace gpuwatch::driver {

struct GpuFacts {
  capture::Gpu gpu;
  Text<96> name;
};

int GpuCount();
GpuFacts Describe(Ordinal ordinal);
CUcontext CurrentContext();
// Ordinal::kNone where the thread has no context.
Ordinal CurrentGpu();
bool HasPrimaryContext(Ordinal ordinal);
// Free bytes on the current GPU.
std::optional<Bytes> FreeBytes();

}  // namespace gpuwatch::driver
