#include "tools/simgpu/cublas/common.h"
#include "tools/simgpu/generated.h"
#include "tools/simgpu/state/layout.h"

namespace gpuwatch::simgpu {
namespace {

constexpr size_t kCodeBytes = 2 * kMiB;
constexpr int kHostPointerMode = 0;

struct Cublas : Handle {
  int math_mode;
  int pointer_mode;
};

template <typename T, typename Owner>
CublasStatus Set(Cublas* handle, T Owner::*setting, T value) {
  if (handle == nullptr) return kCublasNotInitialized;
  handle->*setting = value;
  return kCublasSuccess;
}

template <typename T, typename Owner>
CublasStatus Get(const Cublas* handle, T Owner::*setting, T* value) {
  if (handle == nullptr) return kCublasNotInitialized;
  if (value == nullptr) return kCublasInvalidValue;
  *value = handle->*setting;
  return kCublasSuccess;
}

CublasStatus Compute(const Cublas* handle) {
  return handle == nullptr ? kCublasNotInitialized : CublasLaunch(handle->stream);
}

// In host pointer mode the caller would read a result that nothing computed.
CublasStatus Reduce(const char* call, const Cublas* handle) {
  const bool to_host = handle != nullptr && handle->pointer_mode == kHostPointerMode;
  return to_host ? Refuse(call, kCublasNotSupported) : Compute(handle);
}

// For the batched solvers, which say on the host whether their arguments were valid.
CublasStatus Solve(const Cublas* handle, int* bad_argument) {
  if (bad_argument != nullptr) *bad_argument = 0;
  return Compute(handle);
}

}  // namespace

int NotSupported() { return kCublasNotSupported; }

extern "C" {

CublasStatus cublasCreate_v2(Cublas** handle) {
  const CUresult result = CreateHandle(handle, BlasHandleBytes(), kCodeBytes);
  if (result == CUDA_SUCCESS) return kCublasSuccess;
  return result == CUDA_ERROR_OUT_OF_MEMORY ? kCublasAllocFailed : kCublasNotInitialized;
}

CublasStatus cublasDestroy_v2(Cublas* handle) {
  DestroyHandle(handle);
  return kCublasSuccess;
}

CublasStatus cublasGetVersion_v2(Cublas*, int* version) {
  if (version == nullptr) return kCublasInvalidValue;
  *version = kCublasVersion;
  return kCublasSuccess;
}

const char* cublasGetStatusName(CublasStatus status) { return NameOf(status); }
const char* cublasGetStatusString(CublasStatus status) { return NameOf(status); }

CublasStatus cublasSetStream_v2(Cublas* handle, CUstream stream) {
  return Set(handle, &Cublas::stream, stream);
}

CublasStatus cublasGetStream_v2(Cublas* handle, CUstream* stream) {
  return Get(handle, &Cublas::stream, stream);
}

CublasStatus cublasSetMathMode(Cublas* handle, int mode) {
  return Set(handle, &Cublas::math_mode, mode);
}

CublasStatus cublasGetMathMode(Cublas* handle, int* mode) {
  return Get(handle, &Cublas::math_mode, mode);
}

CublasStatus cublasSetPointerMode_v2(Cublas* handle, int mode) {
  return Set(handle, &Cublas::pointer_mode, mode);
}

CublasStatus cublasGetPointerMode_v2(Cublas* handle, int* mode) {
  return Get(handle, &Cublas::pointer_mode, mode);
}

CublasStatus cublasSetWorkspace_v2(Cublas* handle) {
  return handle == nullptr ? kCublasNotInitialized : kCublasSuccess;
}

#define SIMGPU_COMPUTE(name) \
  CublasStatus cublas##name(Cublas* handle) { return Compute(handle); }
#define SIMGPU_COMPUTE_EACH_TYPE(name) \
  SIMGPU_COMPUTE(S##name) SIMGPU_COMPUTE(D##name) SIMGPU_COMPUTE(C##name) SIMGPU_COMPUTE(Z##name)
#define SIMGPU_REDUCE(name) \
  CublasStatus cublas##name(Cublas* handle) { return Reduce(__func__, handle); }

SIMGPU_COMPUTE(GemmBatchedEx)
SIMGPU_COMPUTE(GemmEx)
SIMGPU_COMPUTE(GemmStridedBatchedEx)
SIMGPU_COMPUTE(Hgemm)
SIMGPU_COMPUTE(SgemmEx)
SIMGPU_COMPUTE_EACH_TYPE(axpy_v2)
SIMGPU_COMPUTE_EACH_TYPE(copy_v2)
SIMGPU_COMPUTE_EACH_TYPE(geam)
SIMGPU_COMPUTE_EACH_TYPE(gemmBatched)
SIMGPU_COMPUTE_EACH_TYPE(gemmStridedBatched)
SIMGPU_COMPUTE_EACH_TYPE(gemm_v2)
SIMGPU_COMPUTE_EACH_TYPE(gemv_v2)
SIMGPU_COMPUTE_EACH_TYPE(getrfBatched)
SIMGPU_COMPUTE_EACH_TYPE(getriBatched)
SIMGPU_COMPUTE_EACH_TYPE(scal_v2)
SIMGPU_COMPUTE_EACH_TYPE(trsmBatched)
SIMGPU_COMPUTE_EACH_TYPE(trsm_v2)
SIMGPU_REDUCE(Cdotc_v2)
SIMGPU_REDUCE(Cdotu_v2)
SIMGPU_REDUCE(Ddot_v2)
SIMGPU_REDUCE(DotEx)
SIMGPU_REDUCE(Sdot_v2)
SIMGPU_REDUCE(Zdotc_v2)
SIMGPU_REDUCE(Zdotu_v2)

#define SIMGPU_SOLVERS(type)                                                                       \
  CublasStatus cublas##type##gelsBatched(Cublas* handle, int, int, int, int, void*, int, void*,    \
                                         int, int* info) {                                         \
    return Solve(handle, info);                                                                    \
  }                                                                                                \
  CublasStatus cublas##type##geqrfBatched(Cublas* handle, int, int, void*, int, void*,             \
                                          int* info) {                                             \
    return Solve(handle, info);                                                                    \
  }                                                                                                \
  CublasStatus cublas##type##getrsBatched(Cublas* handle, int, int, int, void*, int, void*, void*, \
                                          int, int* info) {                                        \
    return Solve(handle, info);                                                                    \
  }
SIMGPU_SOLVERS(S)
SIMGPU_SOLVERS(D)
SIMGPU_SOLVERS(C)
SIMGPU_SOLVERS(Z)

}  // extern "C"
}  // namespace gpuwatch::simgpu
