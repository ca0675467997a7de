#include <mutex>

#include "tools/simgpu/driver/context.h"
#include "tools/simgpu/driver/devices.h"
#include "tools/simgpu/driver/private_table.h"

struct CUgreenCtx_st {
  CUctx_st view;
};

namespace gpuwatch::simgpu {
namespace {

struct Primary {
  std::mutex mutex;
  CUctx_st context{.primary = true};
  int references = 0;
};

}  // namespace

CUresult PrimaryContextOf(CUcontext* context, CUdevice device) {
  RETURN_IF_ERROR(CheckDevice(device));
  auto& primary = PerDevice<Primary>(device);
  const std::lock_guard lock(primary.mutex);
  if (!primary.context.active) primary.context.device = device;
  return Output(context, &primary.context);
}

extern "C" {

CUresult cuDevicePrimaryCtxRetain(CUcontext* retained, CUdevice device) {
  RETURN_IF_ERROR(CheckDevice(device));
  if (retained == nullptr) return CUDA_ERROR_INVALID_VALUE;
  auto& primary = PerDevice<Primary>(device);
  const std::lock_guard lock(primary.mutex);
  if (!primary.context.active) {
    primary.context.device = device;
    RETURN_IF_ERROR(StartContext(&primary.context));
  }
  ++primary.references;
  return Output(retained, &primary.context);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  RETURN_IF_ERROR(CheckDevice(device));
  auto& primary = PerDevice<Primary>(device);
  const std::lock_guard lock(primary.mutex);
  if (primary.references == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--primary.references == 0) StopContext(&primary.context);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  RETURN_IF_ERROR(CheckDevice(device));
  auto& primary = PerDevice<Primary>(device);
  const std::lock_guard lock(primary.mutex);
  StopContext(&primary.context);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  RETURN_IF_ERROR(CheckDevice(device));
  PerDevice<Primary>(device).context.flags = flags;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  RETURN_IF_ERROR(CheckDevice(device));
  const CUctx_st& context = PerDevice<Primary>(device).context;
  RETURN_IF_ERROR(Output(flags, context.flags.load()));
  return Output(active, context.active.load());
}

CUresult cuGreenCtxCreate(CUgreenCtx* created, CUdevResourceDesc, CUdevice device, unsigned) {
  if (created == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUcontext primary = nullptr;
  RETURN_IF_ERROR(cuDevicePrimaryCtxRetain(&primary, device));
  *created =
      new CUgreenCtx_st{{.device = device, .owner = primary, .active = true, .id = NextId()}};
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  RETURN_IF_ERROR(CheckInitialized());
  if (green == nullptr || !green->view.active.exchange(false)) return CUDA_ERROR_INVALID_CONTEXT;
  return cuDevicePrimaryCtxRelease_v2(green->view.device);
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  RETURN_IF_ERROR(CheckInitialized());
  if (green == nullptr || !green->view.active) return CUDA_ERROR_INVALID_CONTEXT;
  return Output(context, &green->view);
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx green, unsigned flags, int priority) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(cuCtxFromGreenCtx(&context, green));
  RETURN_IF_ERROR(cuCtxPushCurrent(context));
  const CUresult result = cuStreamCreateWithPriority(stream, flags, priority);
  cuCtxPopCurrent(nullptr);
  return result;
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  int multiprocessors = 0;
  RETURN_IF_ERROR(
      cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  if (type != CU_DEV_RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
  CUdevResource whole{.type = type};
  whole.sm.smCount = multiprocessors;
  return Output(resource, whole);
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* count,
                                     const CUdevResource* input, CUdevResource* remaining, unsigned,
                                     unsigned least) {
  RETURN_IF_ERROR(CheckInitialized());
  if (count == nullptr || input == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUdevResource part = *input;
  part.sm.smCount = least == 0 ? 1 : least;
  const unsigned possible = input->sm.smCount / part.sm.smCount;
  if (groups == nullptr || *count > possible) *count = possible;
  for (unsigned i = 0; groups != nullptr && i < *count; ++i) groups[i] = part;
  part.sm.smCount = input->sm.smCount - *count * part.sm.smCount;
  if (remaining != nullptr) *remaining = part;
  return CUDA_SUCCESS;
}

// Multiprocessors have no bearing on memory, so the descriptor holds nothing.
CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* descriptor, CUdevResource* resources,
                                   unsigned count) {
  RETURN_IF_ERROR(CheckInitialized());
  if (resources == nullptr || count == 0) return CUDA_ERROR_INVALID_VALUE;
  return Output(descriptor, Pointer<CUdevResourceDesc>(NextId()));
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
