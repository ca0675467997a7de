#ifndef TOOLS_SIMGPU_DRIVER_CONTENTS_H_
#define TOOLS_SIMGPU_DRIVER_CONTENTS_H_

#include <cstddef>

#include "tools/simgpu/driver/common.h"

// What device memory is known to hold. Kernels don't run, so each launch could have changed
// anything, and stale values steer a program worse than zeros do.
namespace gpuwatch::simgpu {

// Copies past this total are not kept, so that loading a model costs little host memory.
inline constexpr size_t kMaxKeptBytes = 64 * kMiB;

void WriteContents(CUdeviceptr to, const void* from, size_t size);
void FillContents(CUdeviceptr to, char byte, size_t size);
void CopyContents(CUdeviceptr to, CUdeviceptr from, size_t size);

// Gives zeros for what isn't known, and notes that.
void ReadContents(void* to, CUdeviceptr from, size_t size);

void ForgetContents(CUdeviceptr address, size_t size);
void ForgetAllContents();

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_CONTENTS_H_
