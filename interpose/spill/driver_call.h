#pragma once

#include <cuda.h>

#include "interpose/capture/layout.h"
#include "interpose/loader/next.h"

namespace gpuwatch::spill {

using Address = CUdeviceptr;
using Handle = CUmemGenericAllocationHandle;

// The smallest unit that the driver maps.
inline constexpr Bytes kPage = 2 << 20;
constexpr int64_t PagesIn(Bytes bytes) { return bytes > 0 ? (bytes - 1) / kPage + 1 : 0; }
constexpr Address PageOf(Address address) { return address / kPage * kPage; }

template <typename Function, typename... Arguments>
CUresult Invoke(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<Function>(NextDefinition(name, nullptr));
  return function ? function(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
}

// Calls the driver itself, past our hooks and the gate. cuda.h may rename the function first.
#define DRIVER(function, ...) DRIVER_NAMED(function __VA_OPT__(, ) __VA_ARGS__)
#define DRIVER_NAMED(function, ...) \
  Invoke<decltype(&function)>(#function __VA_OPT__(, ) __VA_ARGS__)

// Makes a GPU's primary context the thread's own for a while. It never creates one.
class InPrimaryContext {
 public:
  explicit InPrimaryContext(int device) : device_(device) {
    unsigned flags = 0;
    int active = 0;
    DRIVER(cuDevicePrimaryCtxGetState, device, &flags, &active);
    if (!active || DRIVER(cuDevicePrimaryCtxRetain, &context_, device) != CUDA_SUCCESS) return;
    DRIVER(cuCtxPushCurrent, context_);
  }
  ~InPrimaryContext() {
    if (!context_) return;
    DRIVER(cuCtxPopCurrent, &context_);
    DRIVER(cuDevicePrimaryCtxRelease, device_);
  }
  InPrimaryContext(const InPrimaryContext&) = delete;
  InPrimaryContext& operator=(const InPrimaryContext&) = delete;

  // Null if the GPU has none.
  [[nodiscard]] CUcontext context() const { return context_; }

 private:
  int device_;
  CUcontext context_ = nullptr;
};

}  // namespace gpuwatch::spill
