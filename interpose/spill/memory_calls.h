// What stands in for the driver's calls on memory. Each takes the real function first.
#pragma once

#include <cudaTypedefs.h>

#include "interpose/spill/driver_call.h"

namespace gpuwatch::spill {

CUresult Allocate(PFN_cuMemAlloc_v3020 real, Address* address, size_t bytes);
CUresult AllocatePitched(PFN_cuMemAllocPitch_v3020 real, Address* address, size_t* pitch,
                         size_t width, size_t height, unsigned element_size);
// Serves cuMemFree too, which ignores the stream.
CUresult Free(PFN_cuMemFreeAsync_v11020 real, Address address, CUstream stream);

CUresult Create(PFN_cuMemCreate_v10020 real, Handle* handle, size_t bytes,
                const CUmemAllocationProp* properties, unsigned long long flags);
CUresult Map(PFN_cuMemMap_v10020 real, Address address, size_t bytes, size_t offset, Handle handle,
             unsigned long long flags);
CUresult SetAccess(PFN_cuMemSetAccess_v10020 real, Address address, size_t bytes,
                   const CUmemAccessDesc* access, size_t count);
CUresult Unmap(PFN_cuMemUnmap_v10020 real, Address address, size_t bytes);
CUresult Release(PFN_cuMemRelease_v10020 real, Handle handle);

}  // namespace gpuwatch::spill
