#ifndef TOOLS_SIMGPU_DRIVER_VIRTUAL_MEMORY_H_
#define TOOLS_SIMGPU_DRIVER_VIRTUAL_MEMORY_H_

#include <cstddef>

#include "tools/simgpu/driver/common.h"

namespace gpuwatch::simgpu {

// Whether the range starts in reserved addresses, and has a page that can't be used just now,
// because it isn't mapped or no GPU has been given access to it.
bool HasHole(CUdeviceptr address, size_t size);

// How much of the range is mapped to the host's memory.
size_t HostBytesOf(uintptr_t address, size_t size);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_VIRTUAL_MEMORY_H_
