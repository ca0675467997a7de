#ifndef TOOLS_SIMGPU_DRIVER_STREAM_H_
#define TOOLS_SIMGPU_DRIVER_STREAM_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "tools/simgpu/driver/context.h"

// Work is done as it is submitted, so streams are always idle, unless a graph captures it.

struct CUgraph_st {
  // Run in the order in which they were added. They are given the instantiation's flags.
  using Node = std::function<CUresult(uint64_t flags)>;
  std::vector<Node> nodes;
};

struct CUstream_st {
  CUcontext context;
  unsigned flags;
  int priority;
  uint64_t id;
  std::atomic<uint64_t> capture_id = 0;
};

namespace gpuwatch::simgpu {

inline bool IsDefaultStream(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

// 0 unless the stream is capturing.
inline uint64_t CaptureId(CUstream stream) {
  return IsDefaultStream(stream) ? 0 : stream->capture_id.load();
}

// The stream's own context, or for a default stream the current one.
CUresult StreamContext(CUstream stream, CUcontext& context);

CUresult AddCapturedNode(CUstream stream, CUgraph_st::Node node);

// Makes the stream part of that capture, unless it has ended.
void JoinCapture(CUstream stream, uint64_t capture_id);

// For calls that are unsafe during a capture. Failing invalidates the capture.
CUresult CheckNoCaptureForbids();

template <typename Work>
CUresult Submit(CUstream stream, const Work& work) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(StreamContext(stream, context));
  if (CaptureId(stream) == 0) return work();
  return AddCapturedNode(stream, [work](uint64_t) { return work(); });
}

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_DRIVER_STREAM_H_
