#ifndef TOOLS_SIMGPU_CUDNN_COMMON_H_
#define TOOLS_SIMGPU_CUDNN_COMMON_H_

#include <cstddef>

#include "tools/simgpu/client/handle.h"
#include "tools/simgpu/client/release.h"

namespace gpuwatch::simgpu {

// cuDNN 9 serves CUDA 12 too, so the second build is the version before it.
inline constexpr bool kCudnn8 = kCuda12;

enum CudnnStatus : int {
  kCudnnSuccess = 0,
  kCudnnNotInitialized = kCudnn8 ? 1 : 1001,
  kCudnnBadParam = kCudnn8 ? 3 : 2000,
  kCudnnNotSupported = kCudnn8 ? 9 : 3000,
  kCudnnHostAllocationFailed = kCudnn8 ? 2 : 4003,
  kCudnnDeviceAllocationFailed = kCudnn8 ? 4 : 4004,
  kCudnnExecutionFailed = kCudnn8 ? 8 : 5000,
};

// For settings that have no bearing on memory.
struct EmptyDescriptor {};

struct TensorDescriptor {
  static constexpr int kMaxRank = 8;

  int type;
  int rank;
  int sizes[kMaxRank];
  int strides[kMaxRank];
};

template <typename T, typename Value>
CudnnStatus Output(T* output, const Value& value) {
  if (output == nullptr) return kCudnnBadParam;
  *output = static_cast<T>(value);
  return kCudnnSuccess;
}

inline CudnnStatus Compute(const Handle* handle) {
  if (handle == nullptr) return kCudnnBadParam;
  return LaunchKernel(handle->stream) == CUDA_SUCCESS ? kCudnnSuccess : kCudnnExecutionFailed;
}

}  // namespace gpuwatch::simgpu

#define SIMGPU_CUDNN_COMPUTE(name) \
  CudnnStatus name(const Handle* handle) { return Compute(handle); }

#define SIMGPU_CUDNN_DESCRIPTOR(name, Type)                                 \
  CudnnStatus cudnnCreate##name##Descriptor(Type** descriptor) {            \
    return Create(descriptor) ? kCudnnSuccess : kCudnnHostAllocationFailed; \
  }                                                                         \
  CudnnStatus cudnnDestroy##name##Descriptor(Type* descriptor) {            \
    free(descriptor);                                                       \
    return kCudnnSuccess;                                                   \
  }

#endif  // TOOLS_SIMGPU_CUDNN_COMMON_H_
