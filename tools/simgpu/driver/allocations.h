#ifndef TOOLS_SIMGPU_DRIVER_ALLOCATIONS_H_
#define TOOLS_SIMGPU_DRIVER_ALLOCATIONS_H_

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>

#include "tools/simgpu/driver/common.h"

// One table for everything that has an address. An array's or a module's handle is its address.
namespace gpuwatch::simgpu {

enum class Kind {
  kLinear,
  kManaged,
  kPinned,
  kRegistered,
  kPooled,
  kMapped,
  kImported,
  kArray,
  kModule,
};

struct Allocation {
  bool host_accessible() const {
    return kind == Kind::kManaged || kind == Kind::kPinned || kind == Kind::kRegistered;
  }

  CUdeviceptr address;
  size_t size;
  Kind kind;
  CUdevice device;
  CUcontext context;  // null for memory that outlives every context
};

// `release` gives back whatever the allocation took. It runs with no lock held.
void AddAllocation(const Allocation& allocation, std::function<void()> release);

// The allocation that contains the address.
std::optional<Allocation> FindAllocation(CUdeviceptr address);

// Frees the allocation that starts at the address, if it is of one of these kinds.
CUresult FreeAllocation(CUdeviceptr address, std::initializer_list<Kind> kinds);

void FreeAllocationsOf(CUcontext context);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_ALLOCATIONS_H_
