#ifndef TOOLS_SIMGPU_DRIVER_ADDRESS_SPACE_H_
#define TOOLS_SIMGPU_DRIVER_ADDRESS_SPACE_H_

#include <cstddef>

#include "tools/simgpu/driver/common.h"

// Device addresses have no memory behind them, so the host faults on one as it does on hardware.
namespace gpuwatch::simgpu {

// Larger than any GPU and any address space, and small enough to round up without overflow.
inline constexpr size_t kImpossibleSize = size_t{1} << 60;

// `alignment` is a power of two.
CUresult ReserveAddresses(size_t size, size_t alignment, CUdeviceptr& address);

// Below 4 GiB, for the 32-bit ABI.
CUresult ReserveLowAddresses(size_t size, CUdeviceptr& address);

CUresult MapHostMemory(size_t size, CUdeviceptr& address);

// Undoes any of the above.
void ReleaseAddresses(CUdeviceptr address, size_t size);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_ADDRESS_SPACE_H_
