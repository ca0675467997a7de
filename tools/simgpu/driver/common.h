#ifndef TOOLS_SIMGPU_DRIVER_COMMON_H_
#define TOOLS_SIMGPU_DRIVER_COMMON_H_

#include <cuda.h>

#include <cstdint>

#include "tools/simgpu/state/layout.h"

#define RETURN_IF_ERROR(call)                                                  \
  do {                                                                         \
    if (const CUresult status = (call); status != CUDA_SUCCESS) return status; \
  } while (false)

namespace gpuwatch::simgpu {

template <typename T, typename Value>
CUresult Output(T* output, const Value& value) {
  if (output == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *output = static_cast<T>(value);
  return CUDA_SUCCESS;
}

inline CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

template <typename T = void*>
T Pointer(CUdeviceptr address) {
  return reinterpret_cast<T>(address);
}

// Never destroyed, since programs call the driver from their own destructors.
template <typename T>
T& PerProcess() {
  static T* const value = new T();
  return *value;
}

// Each on a cache line of its own, so that threads on different devices don't contend.
template <typename T>
T& PerDevice(CUdevice device) {
  struct alignas(64) Padded {
    T value{};
  };
  return PerProcess<std::array<Padded, kMaxCards>>()[device].value;
}

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_COMMON_H_
