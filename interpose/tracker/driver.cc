#include "interpose/tracker/driver.h"

#include <cudaTypedefs.h>

#include <cstring>

#include "interpose/loader/next.h"

namespace gpuwatch::driver {
namespace {

template <typename Function, typename... Arguments>
bool Ask(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<Function>(NextDefinition(name, nullptr));
  return function && function(arguments...) == CUDA_SUCCESS;
}

}  // namespace

int GpuCount() {
  int count = 0;
  return Ask<PFN_cuDeviceGetCount_v2000>("cuDeviceGetCount", &count) ? count : 0;
}

GpuFacts Describe(Ordinal ordinal) {
  GpuFacts facts{};
  const auto device = static_cast<CUdevice>(ordinal);
  CUuuid uuid{};
  Ask<PFN_cuDeviceGetUuid_v9020>("cuDeviceGetUuid", &uuid, device);
  memcpy(facts.gpu.uuid, &uuid, sizeof(uuid));
  Ask<PFN_cuDeviceGetUuid_v11040>("cuDeviceGetUuid_v2", &uuid, device);
  memcpy(facts.gpu.instance_uuid, &uuid, sizeof(uuid));
  size_t total = 0;
  Ask<PFN_cuDeviceTotalMem_v3020>("cuDeviceTotalMem_v2", &total, device);
  facts.gpu.total = total;
  char name[96] = {};
  Ask<PFN_cuDeviceGetName_v2000>("cuDeviceGetName", name, sizeof(name) - 1, device);
  facts.name.Add("%s", name);
  return facts;
}

CUcontext CurrentContext() {
  CUcontext context = nullptr;
  return Ask<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent", &context) ? context : nullptr;
}

Ordinal CurrentGpu() {
  CUdevice device = 0;
  return Ask<PFN_cuCtxGetDevice_v2000>("cuCtxGetDevice", &device) ? Ordinal{device}
                                                                  : Ordinal::kNone;
}

bool HasPrimaryContext(Ordinal ordinal) {
  unsigned flags = 0;
  int active = 0;
  return Ask<PFN_cuDevicePrimaryCtxGetState_v7000>(
             "cuDevicePrimaryCtxGetState", static_cast<CUdevice>(ordinal), &flags, &active) &&
         active;
}

std::optional<Bytes> FreeBytes() {
  // Otherwise the question could break a graph capture on this thread or another.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  const auto exchange_mode = [&] {
    return Ask<PFN_cuThreadExchangeStreamCaptureMode_v10010>("cuThreadExchangeStreamCaptureMode",
                                                             &mode);
  };
  if (!exchange_mode()) return std::nullopt;
  size_t free = 0;
  size_t total = 0;
  const bool known = Ask<PFN_cuMemGetInfo_v3020>("cuMemGetInfo_v2", &free, &total);
  exchange_mode();
  return known ? std::optional<Bytes>(free) : std::nullopt;
}

}  // namespace gpuwatch::driver
