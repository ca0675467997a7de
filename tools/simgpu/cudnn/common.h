#ifndef TOOLS_SIMGPU_CUDNN_COMMON_H_
#define TOOLS_SIMGPU_CUDNN_COMMON_H_

#include <cstddef>

#include "tools/simgpu/client/handle.h"

namespace gpuwatch::simgpu {

enum CudnnStatus : int {
  kCudnnSuccess = 0,
  kCudnnNotInitialized = 1001,
  kCudnnBadParam = 2000,
  kCudnnNotSupported = 3000,
  kCudnnHostAllocationFailed = 4003,
  kCudnnDeviceAllocationFailed = 4004,
  kCudnnExecutionFailed = 5000,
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
