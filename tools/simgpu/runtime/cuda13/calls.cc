#include "tools/simgpu/runtime/calls.h"

#include <bit>

#include "tools/simgpu/runtime/properties.h"

// The calls that differ in CUDA 12.
namespace gpuwatch::simgpu {
extern "C" {

cudaError_t cudaRuntimeGetVersion(int* version) {
  if (version == nullptr) return Finish(CUDA_ERROR_INVALID_VALUE);
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* query_result) {
  return cudaGetDriverEntryPointByVersion(name, function, 13000, flags, query_result);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return GetProperties(properties, device);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges, size_t* dependency_count) {
  return InContext(&Driver::cuStreamGetCaptureInfo, stream,
                   reinterpret_cast<CUstreamCaptureStatus*>(status),
                   reinterpret_cast<cuuint64_t*>(id), graph, dependencies,
                   reinterpret_cast<const CUgraphEdgeData**>(edges), dependency_count);
}

cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t size, cudaMemLocation location,
                                 unsigned flags, cudaStream_t stream) {
  return InContext(&Driver::cuMemPrefetchAsync, Address(pointer), size,
                   std::bit_cast<CUmemLocation>(location), flags, stream);
}

cudaError_t cudaMemAdvise(const void* pointer, size_t size, cudaMemoryAdvise advice,
                          cudaMemLocation location) {
  return InContext(&Driver::cuMemAdvise, Address(pointer), size, static_cast<CUmem_advise>(advice),
                   std::bit_cast<CUmemLocation>(location));
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
