#include "tools/simgpu/client/handle.h"

#include "tools/simgpu/client/contexts.h"
#include "tools/simgpu/client/driver.h"

namespace gpuwatch::simgpu {

CUresult OpenHandle(Handle& handle, size_t bytes) {
  const CUresult result = EnsureContext();
  return result == CUDA_SUCCESS ? LoadedDriver().cuMemAlloc(&handle.memory, bytes) : result;
}

void CloseHandle(const Handle& handle) { LoadedDriver().cuMemFree(handle.memory); }

CUresult LaunchKernel(CUstream stream) {
  static char kernel;
  const CUresult result = EnsureContext();
  if (result != CUDA_SUCCESS) return result;
  return LoadedDriver().cuLaunchKernel(reinterpret_cast<CUfunction>(&kernel), 1, 1, 1, 1, 1, 1, 0,
                                       stream, nullptr, nullptr);
}

}  // namespace gpuwatch::simgpu
