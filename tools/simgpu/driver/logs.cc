#include "tools/simgpu/driver/common.h"

// The driver's error log, which PyTorch subscribes to. It is always empty.
namespace gpuwatch::simgpu {
extern "C" {

CUresult cuLogsRegisterCallback(CUlogsCallback callback, void*, CUlogsCallbackHandle* handle) {
  if (callback == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (handle != nullptr) *handle = reinterpret_cast<CUlogsCallbackHandle>(callback);
  return CUDA_SUCCESS;
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  return handle == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuLogsCurrent(CUlogIterator* position, unsigned) { return Output(position, 0); }

CUresult cuLogsDumpToMemory(CUlogIterator*, char* buffer, size_t* size, unsigned) {
  if (buffer == nullptr || size == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (*size > 0) *buffer = '\0';
  return Output(size, 0);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
