#include "tools/simgpu/runtime/calls.h"

namespace gpuwatch::simgpu {
extern "C" {

cudaError_t cudaDriverGetVersion(int* version) {
  if (version == nullptr) return Finish(CUDA_ERROR_INVALID_VALUE);
  *version = 0;
  return LoadDriver() == CUDA_SUCCESS ? Finish(LoadedDriver().cuDriverGetVersion(version))
                                      : cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* query_result) {
  return Started(&Driver::cuGetProcAddress, name, function, static_cast<int>(version), flags,
                 reinterpret_cast<CUdriverProcAddressQueryResult*>(query_result));
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (count != nullptr) *count = 0;
  return Started(&Driver::cuDeviceGetCount, count);
}

cudaError_t cudaSetDevice(int device) { return Finish(SelectDevice(device)); }

cudaError_t cudaGetDevice(int* device) {
  return Finish(device == nullptr ? CUDA_ERROR_INVALID_VALUE : SelectedDevice(*device));
}

cudaError_t cudaInitDevice(int device, unsigned, unsigned) {
  CUcontext context = nullptr;
  return Finish(RetainDevice(device, context));
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  int device = 0;
  if (const cudaError_t error = cudaGetDevice(&device)) return error;
  return Started(&Driver::cuDevicePrimaryCtxSetFlags, device, flags);
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  int device = 0;
  int active = 0;
  if (const cudaError_t error = cudaGetDevice(&device)) return error;
  return Started(&Driver::cuDevicePrimaryCtxGetState, device, flags, &active);
}

cudaError_t cudaDeviceReset() { return Finish(ResetSelectedDevice()); }
cudaError_t cudaDeviceSynchronize() { return InContext(&Driver::cuCtxSynchronize); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int device) {
  return Started(&Driver::cuDeviceGetAttribute, value, static_cast<CUdevice_attribute>(name),
                 device);
}

cudaError_t cudaDeviceGetPCIBusId(char* address, int size, int device) {
  return Started(&Driver::cuDeviceGetPCIBusId, address, size, device);
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* address) {
  return Started(&Driver::cuDeviceGetByPCIBusId, device, address);
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return InContext(&Driver::cuCtxSetLimit, static_cast<CUlimit>(limit), value);
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return InContext(&Driver::cuCtxGetLimit, value, static_cast<CUlimit>(limit));
}

cudaError_t cudaDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return Started(&Driver::cuDeviceCanAccessPeer, can_access, device, peer);
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  CUcontext context = nullptr;
  if (const cudaError_t error = Finish(RetainDevice(peer, context))) return error;
  return InContext(&Driver::cuCtxEnablePeerAccess, context, flags);
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  CUcontext context = nullptr;
  if (const cudaError_t error = Finish(RetainDevice(peer, context))) return error;
  return InContext(&Driver::cuCtxDisablePeerAccess, context);
}

// These do nothing on hardware either, unless a profiler is attached.
cudaError_t cudaProfilerStart() { return Finish(EnsureContext()); }
cudaError_t cudaProfilerStop() { return Finish(EnsureContext()); }

}  // extern "C"
}  // namespace gpuwatch::simgpu
