#include "tools/simgpu/cudnn/common.h"
#include "tools/simgpu/generated.h"
#include "tools/simgpu/state/identity.h"

namespace gpuwatch::simgpu {
namespace {

// PyTorch refuses a cuDNN that is older than the one it was built with.
constexpr int kVersion[] = {kCudnn8 ? 8 : 9, kCudnn8 ? 9 : 99, kCudnn8 ? 7 : 0};
constexpr size_t kHandleBytes = 2 * kMiB;
constexpr size_t kCodeBytes = 14 * kMiB;

}  // namespace

int NotSupported() { return kCudnnNotSupported; }

extern "C" {

size_t cudnnGetVersion() {
  return kVersion[0] * (kCudnn8 ? 1000 : 10000) + kVersion[1] * 100 + kVersion[2];
}
size_t cudnnGetCudartVersion() { return kCudnn8 ? kCuda12Version : kCudaVersion; }

CudnnStatus cudnnGetProperty(unsigned part, int* value) {
  return part < 3 ? Output(value, kVersion[part]) : kCudnnBadParam;
}

const char* cudnnGetErrorString(CudnnStatus status) {
  switch (status) {
    case kCudnnSuccess:
      return "CUDNN_STATUS_SUCCESS";
    case kCudnnNotInitialized:
      return "CUDNN_STATUS_NOT_INITIALIZED";
    case kCudnnBadParam:
      return "CUDNN_STATUS_BAD_PARAM";
    case kCudnnNotSupported:
      return "CUDNN_STATUS_NOT_SUPPORTED";
    case kCudnnHostAllocationFailed:
      return kCudnn8 ? "CUDNN_STATUS_ALLOC_FAILED"
                     : "CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED";
    case kCudnnDeviceAllocationFailed:
      return kCudnn8 ? "CUDNN_STATUS_INTERNAL_ERROR"
                     : "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED";
    case kCudnnExecutionFailed:
      return "CUDNN_STATUS_EXECUTION_FAILED";
  }
  return "CUDNN_UNKNOWN_STATUS";
}

void cudnnGetLastErrorString(char* text, size_t size) {
  if (text != nullptr && size > 0) *text = '\0';
}

CudnnStatus cudnnCreate(Handle** handle) {
  const CUresult result = CreateHandle(handle, kHandleBytes, kCodeBytes);
  if (result == CUDA_SUCCESS) return kCudnnSuccess;
  return result == CUDA_ERROR_OUT_OF_MEMORY ? kCudnnDeviceAllocationFailed : kCudnnNotInitialized;
}

CudnnStatus cudnnDestroy(Handle* handle) {
  DestroyHandle(handle);
  return kCudnnSuccess;
}

CudnnStatus cudnnSetStream(Handle* handle, CUstream stream) {
  return handle == nullptr ? kCudnnBadParam : Output(&handle->stream, stream);
}

CudnnStatus cudnnGetStream(const Handle* handle, CUstream* stream) {
  return handle == nullptr ? kCudnnBadParam : Output(stream, handle->stream);
}

SIMGPU_CUDNN_DESCRIPTOR(Tensor, TensorDescriptor)

CudnnStatus cudnnSetTensorNdDescriptor(TensorDescriptor* tensor, int type, int rank,
                                       const int* sizes, const int* strides) {
  if (tensor == nullptr || rank > TensorDescriptor::kMaxRank) return kCudnnBadParam;
  *tensor = {type, rank};
  for (int i = 0; i < rank; ++i) {
    tensor->sizes[i] = sizes[i];
    tensor->strides[i] = strides[i];
  }
  return kCudnnSuccess;
}

CudnnStatus cudnnGetTensorNdDescriptor(const TensorDescriptor* tensor, int room, int* type,
                                       int* rank, int* sizes, int* strides) {
  if (tensor == nullptr) return kCudnnBadParam;
  Output(type, tensor->type);
  for (int i = 0; i < room && i < tensor->rank; ++i) {
    if (sizes != nullptr) sizes[i] = tensor->sizes[i];
    if (strides != nullptr) strides[i] = tensor->strides[i];
  }
  return Output(rank, tensor->rank);
}

// Batch normalisation needs no memory of its own.

CudnnStatus cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
    Handle*, int /*mode*/, int /*operations*/, void* /*x*/, void* /*z*/, void* /*y*/,
    void* /*statistics*/, void* /*activation*/, size_t* bytes) {
  return Output(bytes, 0);
}

CudnnStatus cudnnGetBatchNormalizationBackwardExWorkspaceSize(
    Handle*, int /*mode*/, int /*operations*/, void* /*x*/, void* /*y*/, void* /*dy*/, void* /*dz*/,
    void* /*dx*/, void* /*statistics*/, void* /*activation*/, size_t* bytes) {
  return Output(bytes, 0);
}

CudnnStatus cudnnGetBatchNormalizationTrainingExReserveSpaceSize(Handle*, int /*mode*/,
                                                                 int /*operations*/,
                                                                 void* /*activation*/, void* /*x*/,
                                                                 size_t* bytes) {
  return Output(bytes, 0);
}

SIMGPU_CUDNN_COMPUTE(cudnnBatchNormalizationBackwardEx)
SIMGPU_CUDNN_COMPUTE(cudnnBatchNormalizationForwardInference)
SIMGPU_CUDNN_COMPUTE(cudnnBatchNormalizationForwardTrainingEx)

SIMGPU_CUDNN_DESCRIPTOR(SpatialTransformer, EmptyDescriptor)

CudnnStatus cudnnSetSpatialTransformerNdDescriptor(EmptyDescriptor* transformer) {
  return Output(transformer, EmptyDescriptor{});
}

SIMGPU_CUDNN_COMPUTE(cudnnSpatialTfGridGeneratorBackward)
SIMGPU_CUDNN_COMPUTE(cudnnSpatialTfGridGeneratorForward)
SIMGPU_CUDNN_COMPUTE(cudnnSpatialTfSamplerBackward)
SIMGPU_CUDNN_COMPUTE(cudnnSpatialTfSamplerForward)

}  // extern "C"
}  // namespace gpuwatch::simgpu
