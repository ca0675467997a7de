#include "tools/simgpu/driver/stream.h"

#include <ctime>

#include "tools/simgpu/driver/devices.h"
#include "tools/simgpu/driver/pool.h"

struct CUevent_st {
  unsigned flags;
  std::atomic<double> recorded_ms = 0;
  std::atomic<uint64_t> capture_id = 0;
};

namespace gpuwatch::simgpu {
namespace {

CUresult CheckEvent(CUevent event) {
  RETURN_IF_ERROR(CheckInitialized());
  return event == nullptr ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
}

double NowMs() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

}  // namespace

CUresult StreamContext(CUstream stream, CUcontext& context) {
  if (IsDefaultStream(stream)) return CurrentContext(context);
  RETURN_IF_ERROR(CheckInitialized());
  context = stream->context;
  return context->active ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

extern "C" {

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(CurrentContext(context));
  if (stream == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return Output(stream, new CUstream_st{context, flags, priority, NextId()});
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  RETURN_IF_ERROR(CheckInitialized());
  if (IsDefaultStream(stream)) return CUDA_ERROR_INVALID_HANDLE;
  // A capture still points to its streams.
  if (CaptureId(stream) == 0) delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return context == nullptr ? CUDA_ERROR_INVALID_VALUE : StreamContext(stream, *context);
}

CUresult cuStreamGetDevice(CUstream stream, CUdevice* device) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(StreamContext(stream, context));
  return Output(device, context->device);
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return Output(flags, IsDefaultStream(stream) ? 0 : stream->flags);
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return Output(priority, IsDefaultStream(stream) ? 0 : stream->priority);
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return Output(id, IsDefaultStream(stream) ? 0 : stream->id);
}

CUresult cuStreamQuery(CUstream stream) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(StreamContext(stream, context));
  return CaptureId(stream) == 0 ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult cuStreamSynchronize(CUstream stream) {
  RETURN_IF_ERROR(cuStreamQuery(stream));
  TrimPoolsToThreshold(IsDefaultStream(stream) ? LikelyDevice() : stream->context->device);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() { return cuStreamSynchronize(nullptr); }

CUresult cuCtxSynchronize_v2(CUcontext context) {
  CUdevice device = 0;
  RETURN_IF_ERROR(cuCtxGetDevice_v2(&device, context));
  TrimPoolsToThreshold(device);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  RETURN_IF_ERROR(CheckEvent(event));
  if (event->capture_id != 0 && !IsDefaultStream(stream)) JoinCapture(stream, event->capture_id);
  return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  if (function == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return Submit(stream, [=] {
    function(data);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void* data, unsigned) {
  RETURN_IF_ERROR(cuStreamQuery(stream));
  if (callback == nullptr) return CUDA_ERROR_INVALID_VALUE;
  callback(stream, CUDA_SUCCESS, data);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  RETURN_IF_ERROR(CheckContext());
  if (event == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return Output(event, new CUevent_st{flags});
}

CUresult cuEventDestroy_v2(CUevent event) {
  RETURN_IF_ERROR(CheckEvent(event));
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  RETURN_IF_ERROR(CheckEvent(event));
  event->recorded_ms = NowMs();
  event->capture_id = CaptureId(stream);
  return CUDA_SUCCESS;
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned) {
  return cuEventRecord(event, stream);
}

CUresult cuCtxRecordEvent(CUcontext, CUevent event) {
  RETURN_IF_ERROR(CheckNoCaptureForbids());
  return cuEventRecord(event, nullptr);
}

CUresult cuEventQuery(CUevent event) { return CheckEvent(event); }

CUresult cuEventSynchronize(CUevent event) {
  RETURN_IF_ERROR(CheckEvent(event));
  TrimPoolsToThreshold(LikelyDevice());
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  for (CUevent event : {start, end}) {
    RETURN_IF_ERROR(CheckEvent(event));
    const bool timed = (event->flags & CU_EVENT_DISABLE_TIMING) == 0 && event->recorded_ms != 0;
    if (!timed) return CUDA_ERROR_INVALID_HANDLE;
  }
  return Output(milliseconds, end->recorded_ms - start->recorded_ms);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
