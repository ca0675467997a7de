#include "tools/simgpu/driver/context.h"

#include "tools/simgpu/driver/allocations.h"
#include "tools/simgpu/driver/devices.h"
#include "tools/simgpu/state/state.h"

namespace gpuwatch::simgpu {
namespace {

// Of fixed size, so that it still works while the thread's destructors run.
thread_local std::array<CUcontext, 64> stack;
thread_local size_t depth;

CUcontext Top() { return depth == 0 ? nullptr : stack[depth - 1]; }

CUresult CheckActive(CUcontext context) {
  RETURN_IF_ERROR(CheckInitialized());
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return context->active ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

}  // namespace

CUresult StartContext(CUcontext context) {
  RETURN_IF_ERROR(ChargeDevice(context->device, SharedState()->context_bytes));
  context->id = NextId();
  context->enabled_peers = 0;
  context->active = true;
  return CUDA_SUCCESS;
}

void StopContext(CUcontext context) {
  if (!context->active.exchange(false)) return;
  FreeAllocationsOf(context);
  const uint64_t code_bytes = context->has_code.exchange(false) ? SharedState()->code_bytes : 0;
  RefundDevice(context->device, SharedState()->context_bytes + code_bytes);
}

CUresult CurrentContext(CUcontext& context) {
  RETURN_IF_ERROR(CheckActive(Top()));
  context = Top()->owner;
  return CheckActive(context);
}

CUresult LoadFirstKernels(CUcontext context) {
  if (context->has_code || context->has_code.exchange(true)) return CUDA_SUCCESS;
  const CUresult result = ChargeDevice(context->device, SharedState()->code_bytes);
  context->has_code = result == CUDA_SUCCESS;
  return result;
}

CUresult CheckContext() {
  CUcontext context = nullptr;
  return CurrentContext(context);
}

CUdevice LikelyDevice() { return Top() == nullptr ? 0 : Top()->device; }

uint64_t NextId() {
  static std::atomic<uint64_t> last;
  return ++last;
}

extern "C" {

CUresult cuCtxCreate_v2(CUcontext* created, unsigned flags, CUdevice device) {
  RETURN_IF_ERROR(CheckDevice(device));
  if (created == nullptr || depth == stack.size()) return CUDA_ERROR_INVALID_VALUE;
  auto* context = new CUctx_st{.device = device, .flags = flags};
  if (const CUresult result = StartContext(context); result != CUDA_SUCCESS) {
    delete context;
    return result;
  }
  *created = context;
  return cuCtxPushCurrent_v2(context);
}

CUresult cuCtxCreate_v3(CUcontext* created, CUexecAffinityParam*, int, unsigned flags,
                        CUdevice device) {
  return cuCtxCreate_v2(created, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext* created, CUctxCreateParams*, unsigned flags, CUdevice device) {
  return cuCtxCreate_v2(created, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  RETURN_IF_ERROR(CheckActive(context));
  if (context->primary || context->owner != context) return CUDA_ERROR_INVALID_CONTEXT;
  StopContext(context);
  if (Top() == context) --depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  RETURN_IF_ERROR(CheckInitialized());
  if (context == nullptr || depth == stack.size()) return CUDA_ERROR_INVALID_VALUE;
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext* popped) {
  RETURN_IF_ERROR(CheckInitialized());
  if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (popped != nullptr) *popped = Top();
  --depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  RETURN_IF_ERROR(CheckInitialized());
  if (depth > 0) --depth;
  if (context != nullptr) stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  RETURN_IF_ERROR(CheckInitialized());
  return Output(context, Top());
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  if (context == nullptr) context = Top();
  RETURN_IF_ERROR(CheckActive(context));
  return Output(device, context->device);
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  if (context == nullptr) context = Top();
  RETURN_IF_ERROR(CheckActive(context));
  return Output(id, context->id);
}

CUresult cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  RETURN_IF_ERROR(CheckActive(context == nullptr ? Top() : context));
  return Output(version, 3020);
}

CUresult cuCtxAttach(CUcontext* context, unsigned) {
  RETURN_IF_ERROR(CheckActive(Top()));
  RETURN_IF_ERROR(Output(context, Top()));
  ++Top()->attachments;
  return CUDA_SUCCESS;
}

CUresult cuCtxDetach(CUcontext context) {
  RETURN_IF_ERROR(CheckActive(context));
  if (context != Top()) return CUDA_ERROR_INVALID_CONTEXT;
  return --context->attachments == 0 ? cuCtxDestroy_v2(context) : CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
