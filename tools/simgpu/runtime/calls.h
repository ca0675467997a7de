#ifndef TOOLS_SIMGPU_RUNTIME_CALLS_H_
#define TOOLS_SIMGPU_RUNTIME_CALLS_H_

#include <cuda_runtime_api.h>

#include "tools/simgpu/client/contexts.h"
#include "tools/simgpu/client/driver.h"

// Most runtime calls are one driver call. The two APIs share their handles and status numbers.
namespace gpuwatch::simgpu {

// Converts the result, and keeps a failure as the thread's last error.
cudaError_t Finish(CUresult result);

template <typename Call, typename... Arguments>
cudaError_t Started(Call Driver::*call, Arguments... arguments) {
  const CUresult result = StartDriver();
  return Finish(result == CUDA_SUCCESS ? (LoadedDriver().*call)(arguments...) : result);
}

template <typename Call, typename... Arguments>
cudaError_t InContext(Call Driver::*call, Arguments... arguments) {
  const CUresult result = EnsureContext();
  return Finish(result == CUDA_SUCCESS ? (LoadedDriver().*call)(arguments...) : result);
}

inline CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

inline CUdeviceptr* AddressOutput(void** pointer) {
  return reinterpret_cast<CUdeviceptr*>(pointer);
}

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_RUNTIME_CALLS_H_
