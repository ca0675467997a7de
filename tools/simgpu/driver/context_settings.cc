#include "tools/simgpu/driver/context.h"
#include "tools/simgpu/driver/devices.h"

namespace gpuwatch::simgpu {
namespace {

// Limits are remembered, and take no memory.
struct Limits {
  std::array<std::atomic<size_t>, CU_LIMIT_MAX> values = {1024, kMiB, 8 * kMiB};
};

}  // namespace

extern "C" {

CUresult cuCtxGetFlags(unsigned* flags) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(CurrentContext(context));
  return Output(flags, context->flags.load());
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  RETURN_IF_ERROR(CheckContext());
  if (limit < 0 || limit >= CU_LIMIT_MAX) return CUDA_ERROR_UNSUPPORTED_LIMIT;
  PerDevice<Limits>(LikelyDevice()).values[limit] = value;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  RETURN_IF_ERROR(CheckContext());
  if (limit < 0 || limit >= CU_LIMIT_MAX) return CUDA_ERROR_UNSUPPORTED_LIMIT;
  return Output(value, PerDevice<Limits>(LikelyDevice()).values[limit].load());
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  RETURN_IF_ERROR(CheckContext());
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = -5;
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(CurrentContext(context));
  if (peer == nullptr || !peer->active) return CUDA_ERROR_INVALID_CONTEXT;
  if (peer->device == context->device) return CUDA_ERROR_INVALID_DEVICE;
  const uint32_t bit = 1U << peer->device;
  const bool was_enabled = (context->enabled_peers.fetch_or(bit) & bit) != 0;
  return was_enabled ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED : CUDA_SUCCESS;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(CurrentContext(context));
  if (peer == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  const uint32_t bit = 1U << peer->device;
  const bool was_enabled = (context->enabled_peers.fetch_and(~bit) & bit) != 0;
  return was_enabled ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
