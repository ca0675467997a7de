#include <cstdint>

#include "tools/simgpu/cublas/common.h"
#include "tools/simgpu/generated.h"

namespace gpuwatch::simgpu {
namespace {

// Shapes and options change nothing here, so every descriptor is empty.
struct Descriptor {};

struct HeuristicResult {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  CublasStatus status;
  float waves;
  int reserved[4];
};

CublasStatus CreateDescriptor(Descriptor** descriptor) {
  return Create(descriptor) ? kCublasSuccess : kCublasAllocFailed;
}

CublasStatus DestroyDescriptor(Descriptor* descriptor) {
  free(descriptor);
  return kCublasSuccess;
}

}  // namespace

int NotSupported() { return kCublasNotSupported; }

#define SIMGPU_DESCRIPTOR(name)                                                                \
  CublasStatus name##Create(Descriptor** descriptor) { return CreateDescriptor(descriptor); }  \
  CublasStatus name##Destroy(Descriptor* descriptor) { return DestroyDescriptor(descriptor); } \
  CublasStatus name##SetAttribute(Descriptor* descriptor) {                                    \
    return descriptor == nullptr ? kCublasInvalidValue : kCublasSuccess;                       \
  }

extern "C" {

SIMGPU_DESCRIPTOR(cublasLtMatmulDesc)
SIMGPU_DESCRIPTOR(cublasLtMatmulPreference)
SIMGPU_DESCRIPTOR(cublasLtMatrixLayout)

CublasStatus cublasLtCreate(Descriptor** handle) { return CreateDescriptor(handle); }
CublasStatus cublasLtDestroy(Descriptor* handle) { return DestroyDescriptor(handle); }
size_t cublasLtGetVersion() { return kCublasVersion; }

CublasStatus cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*operation*/, void* /*a*/,
                                            void* /*b*/, void* /*c*/, void* /*d*/,
                                            void* /*preference*/, int room,
                                            HeuristicResult* results, int* count) {
  if (room < 1 || results == nullptr || count == nullptr) return kCublasInvalidValue;
  results[0] = {.waves = 1};
  *count = 1;
  return kCublasSuccess;
}

CublasStatus cublasLtMatmul(void* /*handle*/, void* /*operation*/, void* /*alpha*/, void* /*a*/,
                            void* /*a_layout*/, void* /*b*/, void* /*b_layout*/, void* /*beta*/,
                            void* /*c*/, void* /*c_layout*/, void* /*d*/, void* /*d_layout*/,
                            void* /*algorithm*/, void* /*workspace*/, size_t /*workspace_bytes*/,
                            CUstream stream) {
  return CublasLaunch(stream);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
