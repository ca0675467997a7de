#include "tools/simgpu/nvml/common.h"

namespace gpuwatch::simgpu {
namespace {

nvmlReturn_t CheckInstance(nvmlDevice_t device) {
  if (const nvmlReturn_t error = CheckDevice(device)) return error;
  return GpuOf(device).instance < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  if (const nvmlReturn_t error = CheckDevice(device)) return error;
  const unsigned mode = IsSplit(GpuOf(device)) ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
  if (const nvmlReturn_t error = Output(current, mode)) return error;
  return Output(pending, mode);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  if (const nvmlReturn_t error = CheckDevice(device)) return error;
  return Output(count, IsSplit(GpuOf(device)) ? kMaxInstances : 0);
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t* instance) {
  if (const nvmlReturn_t error = CheckDevice(device)) return error;
  if (!IsSplit(GpuOf(device))) return NVML_ERROR_NOT_SUPPORTED;
  if (index >= static_cast<unsigned>(SharedState()->instances)) return NVML_ERROR_NOT_FOUND;
  return Output(instance, HandleAt(SharedState()->cards + static_cast<int>(index)));
}

nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t device, unsigned* is_instance) {
  if (const nvmlReturn_t error = CheckDevice(device)) return error;
  return Output(is_instance, GpuOf(device).instance >= 0);
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t instance,
                                                          nvmlDevice_t* device) {
  if (const nvmlReturn_t error = CheckInstance(instance)) return error;
  return Output(device, HandleAt(GpuOf(instance).card));
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t instance, unsigned* id) {
  if (const nvmlReturn_t error = CheckInstance(instance)) return error;
  return Output(id, GpuOf(instance).instance);
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t instance, unsigned* id) {
  if (const nvmlReturn_t error = CheckInstance(instance)) return error;
  return Output(id, 0);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
