#include "tools/simgpu/driver/address_space.h"
#include "tools/simgpu/driver/context.h"
#include "tools/simgpu/driver/devices.h"
#include "tools/simgpu/driver/heap.h"
#include "tools/simgpu/driver/stream.h"
#include "tools/simgpu/state/ledger.h"
#include "tools/simgpu/state/state.h"

namespace gpuwatch::simgpu {
extern "C" {

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  RETURN_IF_ERROR(CheckContext());
  RETURN_IF_ERROR(CheckNoCaptureForbids());
  if (address == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return AllocateOnDevice(size, Kind::kLinear, *address);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                            unsigned element_size) {
  if (pitch == nullptr || (element_size != 4 && element_size != 8 && element_size != 16)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const size_t row = RoundUp(width, kAllocationAlignment);
  size_t size = 0;
  if (row < width || __builtin_mul_overflow(row, height, &size)) size = kImpossibleSize;
  RETURN_IF_ERROR(cuMemAlloc_v2(address, size));
  return Output(pitch, row);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  RETURN_IF_ERROR(CheckInitialized());
  if (address == 0) return CUDA_SUCCESS;
  RETURN_IF_ERROR(CheckNoCaptureForbids());
  return FreeAllocation(address, {Kind::kLinear, Kind::kManaged, Kind::kPooled});
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(CurrentContext(context));
  const Gpu& gpu = GpuOf(context->device);
  ReleaseDeadProcesses(*SharedState());
  if (free != nullptr) *free = FreeBytes(*SharedState(), gpu);
  if (total != nullptr) *total = gpu.usable_bytes();
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
