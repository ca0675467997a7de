#ifndef TOOLS_SIMGPU_DRIVER_DEVICES_H_
#define TOOLS_SIMGPU_DRIVER_DEVICES_H_

#include <cstdint>

#include "tools/simgpu/driver/common.h"

// The GPUs that this process sees, by CUDA's ordinals.
namespace gpuwatch::simgpu {

CUresult CheckInitialized();
CUresult CheckDevice(CUdevice device);

int DeviceCount();
Gpu& GpuOf(CUdevice device);

CUresult ChargeDevice(CUdevice device, uint64_t bytes);
void RefundDevice(CUdevice device, uint64_t bytes);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_DEVICES_H_
