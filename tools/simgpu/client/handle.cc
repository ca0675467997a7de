#include "tools/simgpu/client/handle.h"

#include "tools/simgpu/client/contexts.h"
#include "tools/simgpu/client/driver.h"
#include "tools/simgpu/state/state.h"

namespace gpuwatch::simgpu {
namespace {

bool IsHopperOrLater() { return SharedState() != nullptr && SharedState()->capability >= 90; }

}  // namespace

size_t BlasHandleBytes() { return (IsHopperOrLater() ? 64 : 4) * kMiB; }

CUresult LoadCode(size_t bytes) {
  static constinit std::atomic<uint64_t> loaded = 0;  // a bit for each GPU
  int device = 0;
  if (bytes == 0 || !IsHopperOrLater() || SelectedDevice(device) != CUDA_SUCCESS)
    return CUDA_SUCCESS;
  if (loaded >> device & 1) return CUDA_SUCCESS;
  Handle code = {};
  const CUresult result = OpenHandle(code, bytes);
  if (result == CUDA_SUCCESS) loaded |= uint64_t{1} << device;
  return result;
}

CUresult OpenHandle(Handle& handle, size_t bytes) {
  const CUresult result = EnsureContext();
  return result == CUDA_SUCCESS ? LoadedDriver().cuMemAlloc(&handle.memory, bytes) : result;
}

void CloseHandle(const Handle& handle) { LoadedDriver().cuMemFree(handle.memory); }

CUresult LaunchKernel(CUstream stream) {
  static char kernel;
  const CUresult result = EnsureContext();
  if (result != CUDA_SUCCESS) return result;
  return LoadedDriver().cuLaunchKernel(reinterpret_cast<CUfunction>(&kernel), 1, 1, 1, 1, 1, 1, 0,
                                       stream, nullptr, nullptr);
}

}  // namespace gpuwatch::simgpu
