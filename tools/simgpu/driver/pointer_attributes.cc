#include "tools/simgpu/driver/allocations.h"
#include "tools/simgpu/driver/devices.h"
#include "tools/simgpu/driver/virtual_memory.h"
#include "tools/simgpu/state/notes.h"

namespace gpuwatch::simgpu {
namespace {

unsigned MemoryType(const Allocation& allocation) {
  if (allocation.size == 0) return 0;
  const bool on_host = allocation.kind == Kind::kPinned || allocation.kind == Kind::kRegistered ||
                       (allocation.kind == Kind::kMapped && HostBytesOf(allocation.address, 1) > 0);
  return on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

CUresult OutputAttribute(void* value, CUpointer_attribute name, CUdeviceptr address,
                         const Allocation& allocation) {
  switch (name) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return Output(static_cast<CUcontext*>(value), allocation.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return Output(static_cast<unsigned*>(value), MemoryType(allocation));
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return Output(static_cast<CUdeviceptr*>(value), allocation.size == 0 ? 0 : address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return Output(static_cast<void**>(value),
                    Pointer(allocation.host_accessible() ? address : 0));
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return Output(static_cast<unsigned*>(value), allocation.kind == Kind::kManaged);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return Output(static_cast<int*>(value), allocation.device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return Output(static_cast<CUdeviceptr*>(value), allocation.address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return Output(static_cast<size_t*>(value), allocation.size);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return Output(static_cast<CUmemAllocationHandleType*>(value), CU_MEM_HANDLE_TYPE_NONE);
    default:
      return Refuse("cuPointerGetAttribute", CUDA_ERROR_NOT_SUPPORTED);
  }
}

}  // namespace

extern "C" {

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute name, CUdeviceptr address) {
  RETURN_IF_ERROR(CheckInitialized());
  const std::optional<Allocation> allocation = FindAllocation(address);
  return allocation ? OutputAttribute(value, name, address, *allocation) : CUDA_ERROR_INVALID_VALUE;
}

// Unlike the call above, this answers for an unknown pointer too, with null values.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* names, void** values,
                                CUdeviceptr address) {
  RETURN_IF_ERROR(CheckInitialized());
  if (names == nullptr || values == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Allocation allocation =
      FindAllocation(address).value_or(Allocation{.device = CU_DEVICE_INVALID});
  for (unsigned i = 0; i < count; ++i) {
    RETURN_IF_ERROR(OutputAttribute(values[i], names[i], address, allocation));
  }
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* start, size_t* size, CUdeviceptr address) {
  RETURN_IF_ERROR(CheckInitialized());
  const std::optional<Allocation> allocation = FindAllocation(address);
  if (!allocation) return CUDA_ERROR_NOT_FOUND;
  if (start != nullptr) *start = allocation->address;
  if (size != nullptr) *size = allocation->size;
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
