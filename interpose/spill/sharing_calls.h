// What stands in for the calls that ask about memory, or let something else use it. Each takes the
// real function first.
#pragma once

#include <cudaTypedefs.h>

#include "interpose/spill/driver_call.h"

namespace gpuwatch::spill {

// A block of pages must look like one ordinary allocation on the card.
CUresult GetAddressRange(PFN_cuMemGetAddressRange_v3020 real, Address* start, size_t* bytes,
                         Address address);
CUresult GetAttribute(PFN_cuPointerGetAttribute_v4000 real, void* value, CUpointer_attribute name,
                      Address address);
CUresult GetAttributes(PFN_cuPointerGetAttributes_v7000 real, unsigned count,
                       CUpointer_attribute* names, void** values, Address address);

CUresult EnablePeerAccess(PFN_cuCtxEnablePeerAccess_v4000 real, CUcontext peer, unsigned flags);
CUresult GetIpcHandle(PFN_cuIpcGetMemHandle_v4010 real, CUipcMemHandle* handle, Address address);
CUresult Export(PFN_cuMemExportToShareableHandle_v10020 real, void* shareable, Handle handle,
                CUmemAllocationHandleType type, unsigned long long flags);

// The memory at this address is being registered with a device or a library, and must stay put.
void FixMemoryAt(Address address);

}  // namespace gpuwatch::spill
