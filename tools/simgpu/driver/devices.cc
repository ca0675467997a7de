#include "tools/simgpu/driver/devices.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "tools/simgpu/driver/visible_devices.h"
#include "tools/simgpu/state/ledger.h"
#include "tools/simgpu/state/state.h"

namespace gpuwatch::simgpu {
namespace {

std::atomic<bool> initialized;
bool forked;

std::vector<Gpu*>& Gpus() { return PerProcess<std::vector<Gpu*>>(); }

CUresult Initialize() {
  State* state = SharedState();
  if (state == nullptr) return CUDA_ERROR_NO_DEVICE;
  RETURN_IF_ERROR(SelectVisibleGpus(*state, getenv("CUDA_VISIBLE_DEVICES"),
                                    getenv("CUDA_DEVICE_ORDER"), Gpus()));
  if (!ClaimSlot(*state)) {
    dprintf(STDERR_FILENO, "gpuwatch: no simulated GPU: can't lock any of its %d process slots\n",
            kMaxProcesses);
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
  pthread_atfork(nullptr, nullptr, [] {
    forked = true;
    initialized = false;
    DropInheritedSlot();
  });
  initialized = true;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult CheckInitialized() { return initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED; }

CUresult CheckDevice(CUdevice device) {
  RETURN_IF_ERROR(CheckInitialized());
  return device >= 0 && device < DeviceCount() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

int DeviceCount() { return static_cast<int>(Gpus().size()); }

Gpu& GpuOf(CUdevice device) { return *Gpus()[device]; }

CUresult ChargeDevice(CUdevice device, uint64_t bytes) {
  return Charge(*SharedState(), GpuOf(device), bytes) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

void RefundDevice(CUdevice device, uint64_t bytes) { Refund(GpuOf(device), bytes); }

extern "C" CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (forked) return CUDA_ERROR_NOT_INITIALIZED;
  // The real driver reads the variable again after it has found no device.
  static constinit std::mutex mutex;
  static constinit CUresult result = CUDA_ERROR_NO_DEVICE;
  const std::lock_guard lock(mutex);
  if (result == CUDA_ERROR_NO_DEVICE) result = Initialize();
  return result;
}

}  // namespace gpuwatch::simgpu
