#ifndef TOOLS_SIMGPU_CLIENT_CONTEXTS_H_
#define TOOLS_SIMGPU_CLIENT_CONTEXTS_H_

#include <cuda.h>

// The runtime's rules for contexts: use the thread's current one, or else bind a primary one.
namespace gpuwatch::simgpu {

// Creates the device's primary context where needed, without binding it.
CUresult RetainDevice(int device, CUcontext& context);

CUresult SelectDevice(int device);

// Creates no context.
CUresult SelectedDevice(int& device);

CUresult EnsureContext();

CUresult ResetSelectedDevice();

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_CLIENT_CONTEXTS_H_
