#ifndef TOOLS_SIMGPU_RUNTIME_PROPERTIES_H_
#define TOOLS_SIMGPU_RUNTIME_PROPERTIES_H_

#include "tools/simgpu/runtime/calls.h"

namespace gpuwatch::simgpu {

// For each release's cudaDeviceProp.
template <typename Properties>
cudaError_t GetProperties(Properties* properties, int device) {
  if (properties == nullptr) return Finish(CUDA_ERROR_INVALID_VALUE);
  Properties& p = *properties;
  p = {};
  if (const cudaError_t error = Started(&Driver::cuDeviceTotalMem, &p.totalGlobalMem, device)) {
    return error;
  }
  LoadedDriver().cuDeviceGetName(p.name, sizeof(p.name), device);
  LoadedDriver().cuDeviceGetUuid(&p.uuid, device);

  const auto get = [device](cudaDeviceAttr name) {
    int value = 0;
    cudaDeviceGetAttribute(&value, name, device);
    return value;
  };
  p.major = get(cudaDevAttrComputeCapabilityMajor);
  p.minor = get(cudaDevAttrComputeCapabilityMinor);
  p.pciBusID = get(cudaDevAttrPciBusId);
  p.multiProcessorCount = get(cudaDevAttrMultiProcessorCount);
  p.warpSize = get(cudaDevAttrWarpSize);
  p.maxThreadsPerBlock = get(cudaDevAttrMaxThreadsPerBlock);
  p.maxThreadsPerMultiProcessor = get(cudaDevAttrMaxThreadsPerMultiProcessor);
  p.maxBlocksPerMultiProcessor = get(cudaDevAttrMaxBlocksPerMultiprocessor);
  p.maxThreadsDim[0] = get(cudaDevAttrMaxBlockDimX);
  p.maxThreadsDim[1] = get(cudaDevAttrMaxBlockDimY);
  p.maxThreadsDim[2] = get(cudaDevAttrMaxBlockDimZ);
  p.maxGridSize[0] = get(cudaDevAttrMaxGridDimX);
  p.maxGridSize[1] = get(cudaDevAttrMaxGridDimY);
  p.maxGridSize[2] = get(cudaDevAttrMaxGridDimZ);
  p.regsPerBlock = get(cudaDevAttrMaxRegistersPerBlock);
  p.regsPerMultiprocessor = get(cudaDevAttrMaxRegistersPerMultiprocessor);
  p.sharedMemPerBlock = get(cudaDevAttrMaxSharedMemoryPerBlock);
  p.sharedMemPerBlockOptin = get(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  p.sharedMemPerMultiprocessor = get(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  p.reservedSharedMemPerBlock = get(cudaDevAttrReservedSharedMemoryPerBlock);
  p.totalConstMem = get(cudaDevAttrTotalConstantMemory);
  p.l2CacheSize = get(cudaDevAttrL2CacheSize);
  p.memPitch = get(cudaDevAttrMaxPitch);
  p.textureAlignment = get(cudaDevAttrTextureAlignment);
  p.texturePitchAlignment = get(cudaDevAttrTexturePitchAlignment);
  p.memoryBusWidth = get(cudaDevAttrGlobalMemoryBusWidth);
  p.asyncEngineCount = get(cudaDevAttrAsyncEngineCount);
  p.canMapHostMemory = get(cudaDevAttrCanMapHostMemory);
  p.canUseHostPointerForRegisteredMem = get(cudaDevAttrCanUseHostPointerForRegisteredMem);
  p.concurrentKernels = get(cudaDevAttrConcurrentKernels);
  p.concurrentManagedAccess = get(cudaDevAttrConcurrentManagedAccess);
  p.cooperativeLaunch = get(cudaDevAttrCooperativeLaunch);
  p.hostRegisterSupported = get(cudaDevAttrHostRegisterSupported);
  p.managedMemory = get(cudaDevAttrManagedMemory);
  p.memoryPoolsSupported = get(cudaDevAttrMemoryPoolsSupported);
  p.streamPrioritiesSupported = get(cudaDevAttrStreamPrioritiesSupported);
  p.unifiedAddressing = get(cudaDevAttrUnifiedAddressing);
  return cudaSuccess;
}

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_RUNTIME_PROPERTIES_H_
