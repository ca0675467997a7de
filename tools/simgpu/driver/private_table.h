#ifndef TOOLS_SIMGPU_DRIVER_PRIVATE_TABLE_H_
#define TOOLS_SIMGPU_DRIVER_PRIVATE_TABLE_H_

#include <cuda.h>

namespace gpuwatch::simgpu {

// What the simulated runtime gets from cuGetExportTable, as NVIDIA's does from tables of its own.
struct PrivateTable {
  static constexpr CUuuid kId = {"gpuwatch-simgpu"};

  // The handle alone, so that it can be made current before it is retained.
  CUresult (*primary_context)(CUcontext* context, CUdevice device);
};

CUresult PrimaryContextOf(CUcontext* context, CUdevice device);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_PRIVATE_TABLE_H_
