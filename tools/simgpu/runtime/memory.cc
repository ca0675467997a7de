#include <bit>
#include <cstddef>
#include <cstring>

#include "tools/simgpu/runtime/calls.h"

namespace gpuwatch::simgpu {
namespace {

// The runtime accepts a size of 0, which the driver refuses.
cudaError_t AllocateNothing(void** pointer) {
  if (pointer == nullptr) return Finish(CUDA_ERROR_INVALID_VALUE);
  *pointer = nullptr;
  return Finish(EnsureContext());
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t size) {
  if (size == 0) return AllocateNothing(pointer);
  return InContext(&Driver::cuMemAlloc, AddressOutput(pointer), size);
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  if (pitch != nullptr) *pitch = 0;
  if (width == 0 || height == 0) return AllocateNothing(pointer);
  return InContext(&Driver::cuMemAllocPitch, AddressOutput(pointer), pitch, width, height, 4U);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* pitched, cudaExtent extent) {
  if (pitched == nullptr) return Finish(CUDA_ERROR_INVALID_VALUE);
  *pitched = {.xsize = extent.width, .ysize = extent.height};
  return cudaMallocPitch(&pitched->ptr, &pitched->pitch, extent.width,
                         extent.height * extent.depth);
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  if (size == 0) return AllocateNothing(pointer);
  return InContext(&Driver::cuMemAllocManaged, AddressOutput(pointer), size, flags);
}

cudaError_t cudaFree(void* pointer) {
  if (pointer == nullptr) return Finish(EnsureContext());
  return InContext(&Driver::cuMemFree, Address(pointer));
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return InContext(&Driver::cuMemGetInfo, free, total);
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  if (size == 0) return AllocateNothing(pointer);
  return InContext(&Driver::cuMemHostAlloc, pointer, size, flags);
}

cudaError_t cudaMallocHost(void** pointer, size_t size) { return cudaHostAlloc(pointer, size, 0); }

cudaError_t cudaFreeHost(void* pointer) {
  if (pointer == nullptr) return Finish(EnsureContext());
  return InContext(&Driver::cuMemFreeHost, pointer);
}

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return InContext(&Driver::cuMemHostRegister, pointer, size, flags);
}

cudaError_t cudaHostUnregister(void* pointer) {
  return InContext(&Driver::cuMemHostUnregister, pointer);
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned flags) {
  return InContext(&Driver::cuMemHostGetDevicePointer, AddressOutput(on_device), on_host, flags);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  if (attributes == nullptr) return Finish(CUDA_ERROR_INVALID_VALUE);
  // CUDA 12's struct ends before the reserved words.
  memset(attributes, 0, offsetof(cudaPointerAttributes, reserved));
  unsigned managed = 0;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                 CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                 CU_POINTER_ATTRIBUTE_HOST_POINTER};
  void* values[] = {&attributes->type, &managed, &attributes->device, &attributes->devicePointer,
                    &attributes->hostPointer};
  const cudaError_t error =
      Started(&Driver::cuPointerGetAttributes, 5U, names, values, Address(pointer));
  if (managed != 0) attributes->type = cudaMemoryTypeManaged;
  return error;
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format,
                              cudaExtent extent, unsigned flags) {
  if (format == nullptr) return Finish(CUDA_ERROR_INVALID_VALUE);
  // Only an element's size matters here, so it is given as that many one-byte channels.
  const unsigned bytes = (format->x + format->y + format->z + format->w) / 8;
  const CUDA_ARRAY3D_DESCRIPTOR shape{
      extent.width, extent.height, extent.depth, CU_AD_FORMAT_UNSIGNED_INT8, bytes, flags};
  return InContext(&Driver::cuArray3DCreate, reinterpret_cast<CUarray*>(array), &shape);
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width,
                            size_t height, unsigned flags) {
  return cudaMalloc3DArray(array, format, {width, height, 0}, flags);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  if (array == nullptr) return Finish(EnsureContext());
  return InContext(&Driver::cuArrayDestroy, reinterpret_cast<CUarray>(array));
}

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                            cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return InContext(&Driver::cuIpcGetMemHandle, reinterpret_cast<CUipcMemHandle*>(handle),
                   Address(pointer));
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return InContext(&Driver::cuIpcOpenMemHandle, AddressOutput(pointer),
                   std::bit_cast<CUipcMemHandle>(handle), flags);
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return InContext(&Driver::cuIpcCloseMemHandle, Address(pointer));
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
