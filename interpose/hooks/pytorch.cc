// PyTorch's allocator tells the profiler of every tensor block and of its final failure. Both calls
// come with its per-device lock held.
#include <cstdint>

#include "interpose/base/processor.h"
#include "interpose/loader/next.h"
#include "interpose/tracker/devices.h"
#include "interpose/tracker/memory.h"

namespace gpuwatch {

// c10::Device.
struct Device {
  int8_t type;
  int8_t index;
};

namespace {

constexpr int8_t kCuda = 1;

// The profiler's own function may throw, so it is called with no Call open.
template <typename... Arguments>
void Forward(void* real, Arguments... arguments) {
  if (real) reinterpret_cast<void (*)(Arguments...)>(real)(arguments...);
}

[[gnu::always_inline]] inline void OnUsage(void* real, const void* caller, void* block,
                                           int64_t bytes, int64_t allocated, int64_t reserved,
                                           Device device) {
  if (device.type == kCuda && Call::MayRecord()) {
    const Call call("PyTorch", caller);
    const auto address = reinterpret_cast<uintptr_t>(block);
    if (bytes > 0) RecordTensor(call, Ordinal{device.index}, address, bytes, allocated, reserved);
    if (bytes < 0) RecordTensorFree(Ordinal{device.index}, address);
  }
  Forward(real, block, bytes, allocated, reserved, device);
}

void OnOom(void* real, const void* caller, int64_t bytes, int64_t allocated, int64_t reserved,
           Device device) {
  if (device.type == kCuda && Call::MayRecord()) {
    const Call call("PyTorch", caller);
    RecordTensorFailure(call, Ordinal{device.index}, bytes);
  }
  Forward(real, bytes, allocated, reserved, device);
}

}  // namespace

#define EXPORT_HOOKS(usage, oom)                                                          \
  extern "C" [[gnu::visibility("default")]] void usage(                                   \
      void* block, int64_t bytes, int64_t allocated, int64_t reserved, Device device) {   \
    static constinit NextFunction next;                                                   \
    const void* caller = __builtin_return_address(0);                                     \
    OnUsage(next.For(#usage, caller), caller, block, bytes, allocated, reserved, device); \
  }                                                                                       \
  extern "C" [[gnu::visibility("default")]] void oom(int64_t bytes, int64_t allocated,    \
                                                     int64_t reserved, Device device) {   \
    const void* caller = __builtin_return_address(0);                                     \
    OnOom(NextDefinition(#oom, caller), caller, bytes, allocated, reserved, device);      \
  }

// PyTorch refuses a forked child by itself, before it makes any call to CUDA.
extern "C" [[gnu::used]] void* gpuwatch_route_lazy_init(void** arguments, const void* caller) {
  const auto type = static_cast<int8_t>(reinterpret_cast<intptr_t>(arguments[0]));
  if (type == kCuda && Recorder::IsBadFork() && Call::MayRecord())
    RecordUseAfterFork(Call("PyTorch", caller));
  static constinit NextFunction next;
  return next.For("_ZN5torch5utils16device_lazy_initEN3c1010DeviceTypeE", caller);
}
GPUWATCH_EXPORT_ROUTED(_ZN5torch5utils16device_lazy_initEN3c1010DeviceTypeE,
                       gpuwatch_route_lazy_init);

// The totals became unsigned in PyTorch 2.0, which changed the names.
EXPORT_HOOKS(_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE,
             _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE)
EXPORT_HOOKS(_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE,
             _ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE)

}  // namespace gpuwatch
