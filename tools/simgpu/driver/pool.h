#ifndef TOOLS_SIMGPU_DRIVER_POOL_H_
#define TOOLS_SIMGPU_DRIVER_POOL_H_

#include <cstdint>

#include "tools/simgpu/driver/common.h"

// Stream-ordered and graph memory. A pool remaps its pages freely, so it has no fragmentation.
// Never freed: a destroyed pool lives on until its last allocation is gone.
struct CUmemPoolHandle_st {
  CUdevice device = 0;

  // Guarded by the device's pool mutex.
  uint64_t reserved_bytes = 0;
  uint64_t used_bytes = 0;
  uint64_t most_reserved_bytes = 0;
  uint64_t most_used_bytes = 0;
  uint64_t release_threshold = 0;
  bool destroyed = false;
};

namespace gpuwatch::simgpu {

CUresult TakeFromPool(CUmemoryPool pool, uint64_t bytes);
void GiveToPool(CUmemoryPool pool, uint64_t bytes);

// What every synchronisation does.
void TrimPoolsToThreshold(CUdevice device);

// Keeps its memory until it is trimmed explicitly.
CUmemoryPool GraphPool(CUdevice device);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_POOL_H_
