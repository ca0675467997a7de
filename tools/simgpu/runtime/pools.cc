#include "tools/simgpu/runtime/calls.h"

namespace gpuwatch::simgpu {
extern "C" {

cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t stream) {
  return InContext(&Driver::cuMemAllocAsync, AddressOutput(pointer), size, stream);
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return InContext(&Driver::cuMemAllocFromPoolAsync, AddressOutput(pointer), size, pool, stream);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return InContext(&Driver::cuMemFreeAsync, Address(pointer), stream);
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return Started(&Driver::cuDeviceGetDefaultMemPool, pool, device);
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return Started(&Driver::cuDeviceGetMemPool, pool, device);
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
  return Started(&Driver::cuDeviceSetMemPool, device, pool);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return Started(&Driver::cuMemPoolCreate, pool,
                 reinterpret_cast<const CUmemPoolProps*>(properties));
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return Started(&Driver::cuMemPoolDestroy, pool);
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t keep_bytes) {
  return Started(&Driver::cuMemPoolTrimTo, pool, keep_bytes);
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr name, void* value) {
  return Started(&Driver::cuMemPoolGetAttribute, pool, static_cast<CUmemPool_attribute>(name),
                 value);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr name, void* value) {
  return Started(&Driver::cuMemPoolSetAttribute, pool, static_cast<CUmemPool_attribute>(name),
                 value);
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* access,
                                 size_t count) {
  return Started(&Driver::cuMemPoolSetAccess, pool,
                 reinterpret_cast<const CUmemAccessDesc*>(access), count);
}

cudaError_t cudaDeviceGraphMemTrim(int device) {
  return Started(&Driver::cuDeviceGraphMemTrim, device);
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, cudaGraphMemAttributeType name,
                                           void* value) {
  return Started(&Driver::cuDeviceGetGraphMemAttribute, device,
                 static_cast<CUgraphMem_attribute>(name), value);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
