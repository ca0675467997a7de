#include "tools/simgpu/client/handle.h"
#include "tools/simgpu/client/release.h"
#include "tools/simgpu/cusolver/common.h"
#include "tools/simgpu/generated.h"
#include "tools/simgpu/state/layout.h"

// The dense solvers. A routine's status is left in device memory, where it reads as 0: success.
namespace gpuwatch::simgpu {
namespace {

constexpr size_t kCodeBytes = 32 * kMiB;
constexpr int kVersion = kCuda12 ? 11900 : 12900;

// Tolerances and the like, which have no bearing on memory.
struct Options {};

CusolverStatus Compute(const Handle* handle) {
  if (handle == nullptr) return kCusolverNotInitialized;
  return LaunchKernel(handle->stream) == CUDA_SUCCESS ? kCusolverSuccess : kCusolverExecutionFailed;
}

}  // namespace

int NotSupported() { return kCusolverNotSupported; }

extern "C" {

CusolverStatus cusolverGetVersion(int* version) {
  if (version == nullptr) return kCusolverInvalidValue;
  *version = kVersion;
  return kCusolverSuccess;
}

CusolverStatus cusolverDnCreate(Handle** handle) {
  const CUresult result = CreateHandle(handle, BlasHandleBytes(), kCodeBytes);
  if (result == CUDA_SUCCESS) return kCusolverSuccess;
  return result == CUDA_ERROR_OUT_OF_MEMORY ? kCusolverAllocFailed : kCusolverNotInitialized;
}

CusolverStatus cusolverDnDestroy(Handle* handle) {
  DestroyHandle(handle);
  return kCusolverSuccess;
}

CusolverStatus cusolverDnSetStream(Handle* handle, CUstream stream) {
  if (handle == nullptr) return kCusolverNotInitialized;
  handle->stream = stream;
  return kCusolverSuccess;
}

#define SIMGPU_OPTIONS(name)                                          \
  CusolverStatus cusolverDnCreate##name(Options** options) {          \
    return Create(options) ? kCusolverSuccess : kCusolverAllocFailed; \
  }                                                                   \
  CusolverStatus cusolverDnDestroy##name(Options* options) {          \
    free(options);                                                    \
    return kCusolverSuccess;                                          \
  }
#define SIMGPU_OPTION(name) \
  CusolverStatus cusolverDnX##name() { return kCusolverSuccess; }

SIMGPU_OPTIONS(GesvdjInfo)
SIMGPU_OPTIONS(Params)
SIMGPU_OPTIONS(SyevjInfo)
SIMGPU_OPTION(gesvdjSetMaxSweeps)
SIMGPU_OPTION(gesvdjSetSortEig)
SIMGPU_OPTION(gesvdjSetTolerance)
SIMGPU_OPTION(syevjSetMaxSweeps)
SIMGPU_OPTION(syevjSetSortEig)
SIMGPU_OPTION(syevjSetTolerance)

#define SIMGPU_COMPUTE(name) \
  CusolverStatus name(const Handle* handle) { return Compute(handle); }
#define SIMGPU_ROUTINE(real, complex) SIMGPU_CUSOLVER_EACH_TYPE(SIMGPU_COMPUTE, real, complex)

SIMGPU_ROUTINE(geqrf, geqrf)
SIMGPU_ROUTINE(gesvd, gesvd)
SIMGPU_ROUTINE(gesvdaStridedBatched, gesvdaStridedBatched)
SIMGPU_ROUTINE(gesvdj, gesvdj)
SIMGPU_ROUTINE(gesvdjBatched, gesvdjBatched)
SIMGPU_ROUTINE(getrf, getrf)
SIMGPU_ROUTINE(getrs, getrs)
SIMGPU_ROUTINE(orgqr, ungqr)
SIMGPU_ROUTINE(ormqr, unmqr)
SIMGPU_ROUTINE(potrf, potrf)
SIMGPU_ROUTINE(potrfBatched, potrfBatched)
SIMGPU_ROUTINE(potrs, potrs)
SIMGPU_ROUTINE(potrsBatched, potrsBatched)
SIMGPU_ROUTINE(syevd, heevd)
SIMGPU_ROUTINE(syevj, heevj)
SIMGPU_ROUTINE(syevjBatched, heevjBatched)
SIMGPU_ROUTINE(sytrf, sytrf)
SIMGPU_COMPUTE(cusolverDnXgeev)
SIMGPU_COMPUTE(cusolverDnXgeqrf)
SIMGPU_COMPUTE(cusolverDnXpotrf)
SIMGPU_COMPUTE(cusolverDnXpotrs)
SIMGPU_COMPUTE(cusolverDnXsyevBatched)
SIMGPU_COMPUTE(cusolverDnXsyevd)
SIMGPU_COMPUTE(cusolverDnXsytrs)

}  // extern "C"
}  // namespace gpuwatch::simgpu
