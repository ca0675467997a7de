#include "tools/simgpu/runtime/calls.h"

namespace gpuwatch::simgpu {
extern "C" {

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return InContext(&Driver::cuMemcpyHtoDAsync, Address(to), from, size, stream);
    case cudaMemcpyDeviceToHost:
      return InContext(&Driver::cuMemcpyDtoHAsync, to, Address(from), size, stream);
    case cudaMemcpyDeviceToDevice:
      return InContext(&Driver::cuMemcpyDtoDAsync, Address(to), Address(from), size, stream);
    default:
      return InContext(&Driver::cuMemcpyAsync, Address(to), Address(from), size, stream);
  }
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, size, kind, nullptr);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int, const void* from, int, size_t size,
                                cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaMemcpyPeer(void* to, int, const void* from, int, size_t size) {
  return cudaMemcpy(to, from, size, cudaMemcpyDeviceToDevice);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind, cudaStream_t stream) {
  const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = Address(from),
                           .srcPitch = from_pitch,
                           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = Address(to),
                           .dstPitch = to_pitch,
                           .WidthInBytes = width,
                           .Height = height};
  return InContext(&Driver::cuMemcpy2DAsync, &copy, stream);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind, nullptr);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return InContext(&Driver::cuMemsetD8Async, Address(to), static_cast<unsigned char>(value), size,
                   stream);
}

cudaError_t cudaMemset(void* to, int value, size_t size) {
  return cudaMemsetAsync(to, value, size, nullptr);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
