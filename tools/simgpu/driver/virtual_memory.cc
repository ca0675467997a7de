#include "tools/simgpu/driver/virtual_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "tools/simgpu/driver/address_space.h"
#include "tools/simgpu/driver/allocations.h"
#include "tools/simgpu/driver/contents.h"
#include "tools/simgpu/driver/context.h"
#include "tools/simgpu/driver/devices.h"
#include "tools/simgpu/state/state.h"
#include "tools/simgpu/values/interface.h"

namespace gpuwatch::simgpu {
namespace {

using Handle = CUmemGenericAllocationHandle;

// Goes when it has neither references nor mappings.
struct Physical {
  bool on_device() const { return properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE; }
  CUdevice device() const { return on_device() ? properties.location.id : 0; }

  CUmemAllocationProp properties;
  size_t size;
  bool charged;
  int references = 1;
  int mappings = 0;
};

struct Mapping {
  size_t size;
  Handle handle;
  bool accessible = false;
};

// What a handle holds is kept at these made-up addresses while it isn't mapped.
CUdeviceptr ShelfOf(Handle handle) { return CUdeviceptr{1} << 63 | handle << 36; }

constinit std::atomic<bool> has_reservations = false;

struct VirtualMemory {
  Physical* Referenced(Handle handle) {
    const auto found = physical.find(handle);
    return found == physical.end() || found->second.references == 0 ? nullptr : &found->second;
  }

  Handle Add(const Physical& memory) { return physical.emplace(NextId(), memory).first->first; }

  void FreeIfUnused(Handle handle) {
    const Physical& memory = physical.at(handle);
    if (memory.references > 0 || memory.mappings > 0) return;
    if (memory.charged) RefundDevice(memory.device(), memory.size);
    ForgetContents(ShelfOf(handle), memory.size);
    physical.erase(handle);
  }

  bool IsReserved(CUdeviceptr address, size_t size) const {
    const auto next = reservations.upper_bound(address);
    if (next == reservations.begin()) return false;
    const auto [start, length] = *std::prev(next);
    return size <= length && address - start <= length - size;
  }

  bool AnyMapped(CUdeviceptr address, size_t size) const {
    const auto next = mappings.lower_bound(address + size);
    return next != mappings.begin() &&
           std::prev(next)->first + std::prev(next)->second.size > address;
  }

  // Whether the range is exactly one or more adjacent mappings.
  bool IsWholeMappings(CUdeviceptr address, size_t size) const {
    CUdeviceptr end = address;
    while (end - address < size && mappings.contains(end)) end += mappings.at(end).size;
    return size > 0 && end - address == size;
  }

  // Calls visit(mapping, bytes) for each mapping that has a part of the range.
  template <typename Visit>
  void ForEachIn(CUdeviceptr address, size_t size, const Visit& visit) {
    auto at = mappings.upper_bound(address);
    for (at = at == mappings.begin() ? at : std::prev(at);
         at != mappings.end() && at->first < address + size; ++at) {
      const CUdeviceptr start = std::max(address, at->first);
      const CUdeviceptr end = std::min(address + size, at->first + at->second.size);
      if (start < end) visit(at->second, end - start);
    }
  }

  std::mutex mutex;
  std::map<Handle, Physical> physical;
  std::map<CUdeviceptr, size_t> reservations;
  std::map<CUdeviceptr, Mapping> mappings;
};

template <typename Body>
CUresult Locked(const Body& body) {
  RETURN_IF_ERROR(CheckInitialized());
  auto& memory = PerProcess<VirtualMemory>();
  const std::lock_guard lock(memory.mutex);
  return body(memory);
}

bool IsGranular(size_t size) { return size > 0 && size % kGranule == 0; }

}  // namespace

bool HasHole(CUdeviceptr address, size_t size) {
  if (!has_reservations) return false;
  auto& memory = PerProcess<VirtualMemory>();
  const std::lock_guard lock(memory.mutex);
  size_t usable = 0;
  memory.ForEachIn(address, size, [&](const Mapping& mapping, size_t bytes) {
    usable += mapping.accessible ? bytes : 0;
  });
  return usable < size && memory.IsReserved(address, 1);
}

size_t HostBytesOf(uintptr_t address, size_t size) {
  auto& memory = PerProcess<VirtualMemory>();
  const std::lock_guard lock(memory.mutex);
  size_t on_host = 0;
  memory.ForEachIn(address, size, [&](const Mapping& mapping, size_t bytes) {
    on_host += memory.physical.at(mapping.handle).on_device() ? 0 : bytes;
  });
  return on_host;
}

extern "C" {

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  RETURN_IF_ERROR(CheckInitialized());
  return Output(granularity, kGranule);
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr,
                             unsigned long long) {
  return Locked([&](VirtualMemory& memory) {
    if (address == nullptr || !IsGranular(size) || (alignment & (alignment - 1)) != 0) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    RETURN_IF_ERROR(ReserveAddresses(size, alignment > kGranule ? alignment : kGranule, *address));
    memory.reservations[*address] = size;
    has_reservations = true;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return Locked([&](VirtualMemory& memory) {
    const auto found = memory.reservations.find(address);
    if (found == memory.reservations.end() || found->second != size ||
        memory.AnyMapped(address, size)) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    memory.reservations.erase(found);
    ReleaseAddresses(address, size);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemCreate(Handle* handle, size_t size, const CUmemAllocationProp* properties,
                     unsigned long long) {
  return Locked([&](VirtualMemory& memory) {
    if (handle == nullptr || properties == nullptr || !IsGranular(size) ||
        properties->location.type == CU_MEM_LOCATION_TYPE_INVALID) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    // Most machines answer so, and clients probe for it.
    if ((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0) {
      return CUDA_ERROR_NOT_PERMITTED;
    }
    Physical physical{*properties, size};
    physical.charged = physical.on_device();
    if (!physical.on_device()) {
      if (!SharedState()->host_pages) return CUDA_ERROR_INVALID_VALUE;
      if (const TensorValues* values = ActiveTensorValues()) values->follow_operands(HostBytesOf);
    }
    RETURN_IF_ERROR(CheckDevice(physical.device()));
    if (physical.charged) RETURN_IF_ERROR(ChargeDevice(physical.device(), size));
    return Output(handle, memory.Add(physical));
  });
}

CUresult cuMemRelease(Handle handle) {
  return Locked([&](VirtualMemory& memory) {
    Physical* physical = memory.Referenced(handle);
    if (physical == nullptr) return CUDA_ERROR_INVALID_VALUE;
    --physical->references;
    memory.FreeIfUnused(handle);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, Handle handle,
                  unsigned long long) {
  return Locked([&](VirtualMemory& memory) {
    Physical* physical = memory.Referenced(handle);
    if (physical != nullptr && (offset != 0 || (IsGranular(size) && size < physical->size)))
      return CUDA_ERROR_NOT_SUPPORTED;
    if (physical == nullptr || !IsGranular(size) || size > physical->size ||
        address % kGranule != 0 || !memory.IsReserved(address, size) ||
        memory.AnyMapped(address, size)) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    ++physical->mappings;
    memory.mappings[address] = {size, handle};
    const CUdevice device = physical->on_device() ? physical->device() : LikelyDevice();
    AddAllocation({address, size, Kind::kMapped, device, nullptr}, [] {});
    CopyContents(address, ShelfOf(handle), size);
    ForgetContents(ShelfOf(handle), size);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return Locked([&](VirtualMemory& memory) {
    if (!memory.IsWholeMappings(address, size)) return CUDA_ERROR_INVALID_VALUE;
    for (CUdeviceptr at = address; at < address + size;) {
      const Mapping mapping = memory.mappings.extract(at).mapped();
      CopyContents(ShelfOf(mapping.handle), at, mapping.size);
      FreeAllocation(at, {Kind::kMapped});
      --memory.physical.at(mapping.handle).mappings;
      memory.FreeIfUnused(mapping.handle);
      at += mapping.size;
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc*, size_t) {
  return Locked([&](VirtualMemory& memory) {
    if (!memory.IsWholeMappings(address, size)) return CUDA_ERROR_INVALID_VALUE;
    memory.ForEachIn(address, size, [](Mapping& mapping, size_t) { mapping.accessible = true; });
    return CUDA_SUCCESS;
  });
}

CUresult cuMemRetainAllocationHandle(Handle* handle, void* pointer) {
  return Locked([&](VirtualMemory& memory) {
    if (handle == nullptr || !memory.AnyMapped(Address(pointer), 1)) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = std::prev(memory.mappings.upper_bound(Address(pointer)))->second.handle;
    ++memory.physical.at(*handle).references;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties, Handle handle) {
  return Locked([&](VirtualMemory& memory) {
    const Physical* physical = memory.Referenced(handle);
    return physical == nullptr ? CUDA_ERROR_INVALID_VALUE
                               : Output(properties, physical->properties);
  });
}

// The descriptor holds a description. The memory stays on its creator's account, and goes with it.
CUresult cuMemExportToShareableHandle(void* shareable, Handle handle,
                                      CUmemAllocationHandleType type, unsigned long long) {
  return Locked([&](VirtualMemory& memory) {
    const Physical* physical = memory.Referenced(handle);
    if (physical == nullptr || shareable == nullptr ||
        type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
        (physical->properties.requestedHandleTypes & type) == 0) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    const int file = memfd_create("simulated-gpu-memory", MFD_CLOEXEC);
    if (file < 0) return CUDA_ERROR_OPERATING_SYSTEM;
    const Physical imported{physical->properties, physical->size, /*charged=*/false};
    if (write(file, &imported, sizeof(imported)) == sizeof(imported)) {
      return Output(static_cast<int*>(shareable), file);
    }
    close(file);
    return CUDA_ERROR_OPERATING_SYSTEM;
  });
}

CUresult cuMemImportFromShareableHandle(Handle* handle, void* shareable,
                                        CUmemAllocationHandleType type) {
  return Locked([&](VirtualMemory& memory) {
    Physical described{};
    const int file = static_cast<int>(Address(shareable));
    if (handle == nullptr || type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
        pread(file, &described, sizeof(described), 0) != sizeof(described)) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    RETURN_IF_ERROR(CheckDevice(described.device()));
    return Output(handle, memory.Add({described.properties, described.size, /*charged=*/false}));
  });
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
