#include "tools/simgpu/runtime/calls.h"

#include "tools/simgpu/client/release.h"

// The calls that differ in CUDA 13, which gave the plain names to their newest forms.
namespace gpuwatch::simgpu {
namespace {

CUmemLocation Location(int device) {
  if (device == cudaCpuDeviceId) return {.type = CU_MEM_LOCATION_TYPE_HOST};
  return {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
}

}  // namespace

// The headers declare these names with other parameters.
cudaError_t PrefetchToDevice(const void* pointer, size_t size, int device,
                             cudaStream_t stream) __asm__("cudaMemPrefetchAsync");
cudaError_t AdviseForDevice(const void* pointer, size_t size, CUmem_advise advice,
                            int device) __asm__("cudaMemAdvise");

cudaError_t PrefetchToDevice(const void* pointer, size_t size, int device, cudaStream_t stream) {
  return InContext(&Driver::cuMemPrefetchAsync, Address(pointer), size, Location(device), 0U,
                   stream);
}

cudaError_t AdviseForDevice(const void* pointer, size_t size, CUmem_advise advice, int device) {
  return InContext(&Driver::cuMemAdvise, Address(pointer), size, advice, Location(device));
}

extern "C" {

cudaError_t cudaRuntimeGetVersion(int* version) {
  if (version == nullptr) return Finish(CUDA_ERROR_INVALID_VALUE);
  *version = kCuda12Version;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* query_result) {
  return cudaGetDriverEntryPointByVersion(name, function, kCuda12Version, flags, query_result);
}

cudaError_t cudaEventElapsedTime_v2(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return cudaEventElapsedTime(milliseconds, start, end);
}

cudaError_t cudaStreamGetCaptureInfo_v3(cudaStream_t stream, CUstreamCaptureStatus* status,
                                        cuuint64_t* id, cudaGraph_t* graph,
                                        const cudaGraphNode_t** dependencies,
                                        const CUgraphEdgeData** edges, size_t* dependency_count) {
  return InContext(&Driver::cuStreamGetCaptureInfo, stream, status, id, graph, dependencies, edges,
                   dependency_count);
}

cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, CUstreamCaptureStatus* status,
                                        cuuint64_t* id, cudaGraph_t* graph,
                                        const cudaGraphNode_t** dependencies,
                                        size_t* dependency_count) {
  return cudaStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, nullptr,
                                     dependency_count);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
