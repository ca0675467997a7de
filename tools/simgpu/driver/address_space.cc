#include "tools/simgpu/driver/address_space.h"

#include <sys/mman.h>
#include <unistd.h>

namespace gpuwatch::simgpu {
namespace {

CUresult Map(CUdeviceptr hint, size_t size, int protection, CUdeviceptr& address) {
  void* mapping =
      mmap(Pointer(hint), size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  address = Address(mapping);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult ReserveAddresses(size_t size, size_t alignment, CUdeviceptr& address) {
  if (size >= kImpossibleSize || alignment >= kImpossibleSize) return CUDA_ERROR_OUT_OF_MEMORY;
  const size_t page = getpagesize();
  if (alignment <= page) return Map(0, size, PROT_NONE, address);
  size = RoundUp(size, page);
  CUdeviceptr start = 0;
  RETURN_IF_ERROR(Map(0, size + alignment, PROT_NONE, start));
  address = RoundUp(start, alignment);
  if (address > start) ReleaseAddresses(start, address - start);
  ReleaseAddresses(address + size, start + alignment - address);
  return CUDA_SUCCESS;
}

CUresult ReserveLowAddresses(size_t size, CUdeviceptr& address) {
  constexpr CUdeviceptr kEnd = CUdeviceptr{1} << 32;
  for (CUdeviceptr hint = kEnd / 4; hint + size <= kEnd; hint += kGranule) {
    RETURN_IF_ERROR(Map(hint, size, PROT_NONE, address));
    if (address + size <= kEnd) return CUDA_SUCCESS;
    ReleaseAddresses(address, size);
  }
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult MapHostMemory(size_t size, CUdeviceptr& address) {
  return Map(0, size, PROT_READ | PROT_WRITE, address);
}

void ReleaseAddresses(CUdeviceptr address, size_t size) { munmap(Pointer(address), size); }

}  // namespace gpuwatch::simgpu
