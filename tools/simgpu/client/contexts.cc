#include "tools/simgpu/client/contexts.h"

#include <pthread.h>

#include "tools/simgpu/client/driver.h"
#include "tools/simgpu/state/layout.h"

namespace gpuwatch::simgpu {
namespace {

struct Primary {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  CUcontext retained = nullptr;
};

constinit Primary primaries[kMaxCards];
thread_local int selected_device;

void Release(int device) {
  if (primaries[device].retained != nullptr) LoadedDriver().cuDevicePrimaryCtxRelease(device);
  primaries[device].retained = nullptr;
}

}  // namespace

CUresult RetainDevice(int device, CUcontext& context) {
  unsigned flags = 0;
  int active = 0;
  CUresult result = StartDriver();
  // Before the lock, which a forked child may have inherited locked. This also checks the ordinal.
  if (result == CUDA_SUCCESS) {
    result = LoadedDriver().cuDevicePrimaryCtxGetState(device, &flags, &active);
  }
  if (result != CUDA_SUCCESS) return result;

  Primary& primary = primaries[device];
  pthread_mutex_lock(&primary.mutex);
  // Someone may have reset the context through the driver, which keeps our reference.
  if (active == 0) LoadedDriver().cuDevicePrimaryCtxGetState(device, &flags, &active);
  if (active == 0) Release(device);
  if (primary.retained == nullptr) {
    result = LoadedDriver().cuDevicePrimaryCtxRetain(&primary.retained, device);
  }
  context = primary.retained;
  pthread_mutex_unlock(&primary.mutex);
  return result;
}

CUresult SelectDevice(int device) {
  CUcontext context = nullptr;
  const CUresult result = RetainDevice(device, context);
  if (result != CUDA_SUCCESS) return result;
  selected_device = device;
  return LoadedDriver().cuCtxSetCurrent(context);
}

CUresult SelectedDevice(int& device) {
  CUresult result = StartDriver();
  if (result == CUDA_SUCCESS) result = LoadedDriver().cuCtxGetDevice(&device);
  if (result != CUDA_ERROR_INVALID_CONTEXT && result != CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    return result;
  }
  device = selected_device;
  return CUDA_SUCCESS;
}

CUresult EnsureContext() {
  int device = 0;
  const bool bound =
      StartDriver() == CUDA_SUCCESS && LoadedDriver().cuCtxGetDevice(&device) == CUDA_SUCCESS;
  return bound ? CUDA_SUCCESS : SelectDevice(selected_device);
}

CUresult ResetSelectedDevice() {
  int device = 0;
  CUresult result = SelectedDevice(device);
  if (result != CUDA_SUCCESS) return result;
  selected_device = device;
  pthread_mutex_lock(&primaries[device].mutex);
  result = LoadedDriver().cuDevicePrimaryCtxReset(device);
  Release(device);
  pthread_mutex_unlock(&primaries[device].mutex);
  return result;
}

}  // namespace gpuwatch::simgpu
