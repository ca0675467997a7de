#ifndef TOOLS_SIMGPU_CUBLAS_COMMON_H_
#define TOOLS_SIMGPU_CUBLAS_COMMON_H_

#include "tools/simgpu/client/handle.h"
#include "tools/simgpu/client/release.h"

namespace gpuwatch::simgpu {

enum CublasStatus {
  kCublasSuccess = 0,
  kCublasNotInitialized = 1,
  kCublasAllocFailed = 3,
  kCublasInvalidValue = 7,
  kCublasExecutionFailed = 13,
  kCublasNotSupported = 15,
};

inline constexpr int kCublasVersion = kCuda12 ? 120901 : 130100;

inline CublasStatus CublasLaunch(CUstream stream) {
  return LaunchKernel(stream) == CUDA_SUCCESS ? kCublasSuccess : kCublasExecutionFailed;
}

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_CUBLAS_COMMON_H_
