#ifndef TOOLS_SIMGPU_DRIVER_VISIBLE_DEVICES_H_
#define TOOLS_SIMGPU_DRIVER_VISIBLE_DEVICES_H_

#include <cuda.h>

#include <vector>

#include "tools/simgpu/state/layout.h"

namespace gpuwatch::simgpu {

// The GPUs by CUDA's ordinals, given CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER (null when unset).
// The result is cuInit's.
CUresult SelectVisibleGpus(State& state, const char* visible, const char* order,
                           std::vector<Gpu*>& gpus);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_VISIBLE_DEVICES_H_
