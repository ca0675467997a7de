#ifndef TOOLS_SIMGPU_DRIVER_HEAP_H_
#define TOOLS_SIMGPU_DRIVER_HEAP_H_

#include <cstddef>

#include "tools/simgpu/driver/allocations.h"

namespace gpuwatch::simgpu {

inline constexpr size_t kAllocationAlignment = 512;

// Device memory that belongs to the current context. More than 1 MiB takes whole granules; smaller
// sizes share them.
CUresult AllocateOnDevice(size_t size, Kind kind, CUdeviceptr& address);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_HEAP_H_
