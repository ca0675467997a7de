#include <cstdio>
#include <cstdlib>

#include "tools/simgpu/driver/address_space.h"
#include "tools/simgpu/driver/allocations.h"
#include "tools/simgpu/driver/context.h"
#include "tools/simgpu/driver/devices.h"
#include "tools/simgpu/state/ledger.h"
#include "tools/simgpu/state/state.h"

// Pinned and managed memory is ordinary host memory. No kernel runs, so managed pages never migrate
// and take nothing from the device.
namespace gpuwatch::simgpu {
namespace {

CUresult AllocateOnHost(size_t size, Kind kind, CUdeviceptr& address) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(CurrentContext(context));
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  RETURN_IF_ERROR(MapHostMemory(size, address));
  static constinit std::atomic<size_t> all_managed = 0;
  const size_t managed = kind == Kind::kManaged ? size : 0;
  State& state = *SharedState();
  if ((all_managed += managed) > FreeBytes(state, GpuOf(context->device)) && managed > 0 &&
      !state.oversubscribes) {
    fputs("gpuwatch: more managed memory was asked for than the card has free\n", stderr);
    abort();
  }
  AddAllocation({address, size, kind, context->device, context}, [address, size, managed] {
    ReleaseAddresses(address, size);
    all_managed -= managed;
  });
  return CUDA_SUCCESS;
}

CUresult CheckManaged(CUdeviceptr address) {
  RETURN_IF_ERROR(CheckContext());
  const std::optional<Allocation> allocation = FindAllocation(address);
  return allocation && allocation->kind == Kind::kManaged ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

extern "C" {

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  if (address == nullptr || (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return AllocateOnHost(size, Kind::kManaged, *address);
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr address, size_t, CUmemLocation, unsigned, CUstream) {
  return CheckManaged(address);
}

CUresult cuMemAdvise_v2(CUdeviceptr address, size_t, CUmem_advise, CUmemLocation) {
  return CheckManaged(address);
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned) {
  RETURN_IF_ERROR(CheckContext());
  if (pointer == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUdeviceptr address = 0;
  if (size > 0) RETURN_IF_ERROR(AllocateOnHost(size, Kind::kPinned, address));
  return Output(pointer, Pointer(address));
}

CUresult cuMemAllocHost_v2(void** pointer, size_t size) { return cuMemHostAlloc(pointer, size, 0); }

CUresult cuMemFreeHost(void* pointer) {
  if (pointer == nullptr) return CheckInitialized();
  return FreeAllocation(Address(pointer), {Kind::kPinned});
}

CUresult cuMemHostRegister_v2(void* pointer, size_t size, unsigned) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(CurrentContext(context));
  if (pointer == nullptr || size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (FindAllocation(Address(pointer)) || FindAllocation(Address(pointer) + size - 1)) {
    return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  }
  AddAllocation({Address(pointer), size, Kind::kRegistered, context->device, context}, [] {});
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* pointer) {
  const CUresult result = FreeAllocation(Address(pointer), {Kind::kRegistered});
  return result == CUDA_ERROR_INVALID_VALUE ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED : result;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pointer, unsigned) {
  RETURN_IF_ERROR(CheckContext());
  const std::optional<Allocation> allocation = FindAllocation(Address(pointer));
  if (!allocation || !allocation->host_accessible()) return CUDA_ERROR_INVALID_VALUE;
  return Output(address, Address(pointer));
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
