#include "tools/simgpu/client/contexts.h"

#include <pthread.h>

#include "tools/simgpu/client/driver.h"
#include "tools/simgpu/state/layout.h"

namespace gpuwatch::simgpu {
namespace {

struct Primary {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  bool retained = false;
};

constinit Primary primaries[kMaxCards];
thread_local int selected_device;

// This also checks the ordinal, and fails in a forked child, which may have inherited a held lock.
CUresult PrimaryOf(int device, CUcontext& context) {
  const CUresult result = StartDriver();
  return result == CUDA_SUCCESS ? LoadedDriver().private_table->primary_context(&context, device)
                                : result;
}

CUresult Retain(int device) {
  Primary& primary = primaries[device];
  unsigned flags = 0;
  int active = 0;
  CUcontext context = nullptr;
  pthread_mutex_lock(&primary.mutex);
  // A reset ends the context, whoever asks for it.
  CUresult result = LoadedDriver().cuDevicePrimaryCtxGetState(device, &flags, &active);
  if (result == CUDA_SUCCESS && (active == 0 || !primary.retained)) {
    result = LoadedDriver().cuDevicePrimaryCtxRetain(&context, device);
    primary.retained = result == CUDA_SUCCESS;
  }
  pthread_mutex_unlock(&primary.mutex);
  return result;
}

}  // namespace

CUresult RetainDevice(int device, CUcontext& context) {
  CUresult result = PrimaryOf(device, context);
  if (result == CUDA_SUCCESS) result = LoadedDriver().cuCtxPushCurrent(context);
  if (result != CUDA_SUCCESS) return result;
  result = Retain(device);
  LoadedDriver().cuCtxPopCurrent(nullptr);
  return result;
}

CUresult SelectDevice(int device) {
  CUcontext context = nullptr;
  CUcontext current = nullptr;
  CUresult result = PrimaryOf(device, context);
  if (result == CUDA_SUCCESS) result = LoadedDriver().cuCtxGetCurrent(&current);
  if (result == CUDA_SUCCESS && current != context)
    result = LoadedDriver().cuCtxSetCurrent(context);
  if (result != CUDA_SUCCESS) return result;
  selected_device = device;
  return Retain(device);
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
  return LoadedDriver().cuDevicePrimaryCtxReset(device);
}

}  // namespace gpuwatch::simgpu
