#ifndef TOOLS_SIMGPU_DRIVER_CONTEXT_H_
#define TOOLS_SIMGPU_DRIVER_CONTEXT_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "tools/simgpu/driver/common.h"

// Never freed: other threads keep a destroyed context's handle, and must get an error for it.
struct CUctx_st {
  CUdevice device = 0;
  bool primary = false;
  CUcontext owner = this;  // of its allocations; for a green context, the primary one
  std::atomic<bool> active = false;
  std::atomic<bool> has_code = false;
  std::atomic<int> attachments = 1;
  std::atomic<unsigned> flags = 0;
  std::atomic<uint32_t> enabled_peers = 0;
  uint64_t id = 0;
};

namespace gpuwatch::simgpu {

// Takes the context's memory from its device.
CUresult StartContext(CUcontext context);

// Takes what a context grows by with its first kernel, unless it has already.
CUresult LoadFirstKernels(CUcontext context);

// Returns that memory, and frees the allocations that belong to the context.
void StopContext(CUcontext context);

// The calling thread's context, which must be active.
CUresult CurrentContext(CUcontext& context);
CUresult CheckContext();

// The device whose tables this thread should search first.
CUdevice LikelyDevice();

uint64_t NextId();

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_CONTEXT_H_
