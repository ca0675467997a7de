#include "tools/simgpu/runtime/properties.h"

#include <cstddef>

namespace gpuwatch::simgpu {
namespace {

// CUDA 12's cudaDeviceProp. The fields that the simulation leaves at zero have no names here.
struct Properties {
  char name[256];
  CUuuid uuid;
  int unset0[3];
  size_t totalGlobalMem, sharedMemPerBlock;
  int regsPerBlock, warpSize;
  size_t memPitch;
  int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], unset1;
  size_t totalConstMem;
  int major, minor;
  size_t textureAlignment, texturePitchAlignment;
  int unset2, multiProcessorCount, unset3[2], canMapHostMemory, unset4[43];
  int concurrentKernels, unset5, pciBusID, unset6[3], asyncEngineCount, unifiedAddressing;
  int unset7, memoryBusWidth, l2CacheSize, unset8, maxThreadsPerMultiProcessor;
  int streamPrioritiesSupported, unset9[2];
  size_t sharedMemPerMultiprocessor;
  int regsPerMultiprocessor, managedMemory, unset10[5], concurrentManagedAccess, unset11;
  int canUseHostPointerForRegisteredMem, cooperativeLaunch, unset12;
  size_t sharedMemPerBlockOptin;
  int unset13[2], maxBlocksPerMultiProcessor, unset14;
  size_t reservedSharedMemPerBlock;
  int hostRegisterSupported, unset15[3], memoryPoolsSupported, unset16[71];
};
static_assert(sizeof(Properties) == 1032);

}  // namespace

extern "C" cudaError_t cudaGetDeviceProperties_v2(void* properties, int device) {
  return GetProperties(static_cast<Properties*>(properties), device);
}

}  // namespace gpuwatch::simgpu
