#include "tools/simgpu/nccl/buffers.h"

#include "tools/simgpu/client/contexts.h"
#include "tools/simgpu/client/driver.h"
#include "tools/simgpu/nccl/communicator.h"
#include "tools/simgpu/state/state.h"

// docs/accuracy.md gives the source of each size.
namespace gpuwatch::simgpu::nccl {
namespace {

constexpr size_t kAloneBytes = 388 * kMiB - kCommunicatorBytes;
constexpr size_t kPairBytes = 544 * kMiB - kCommunicatorBytes;
constexpr size_t kRingBytes = 688 * kMiB - kCommunicatorBytes;
constexpr size_t kPeerBytes = 32 * (10 + 2) * kMiB;  // 32 channels, each to receive and to send

// The buffers go by the number of channels, which is far lower over PCIe. An estimate.
constexpr size_t kNvlinkToPcie = 6;

// The data-centre cards, from the P100 to the B200. None has less than 16 GB.
bool HasNvlink(const State& state) {
  return state.capability % 10 == 0 && state.capability < 120 &&
         state.gpus[0].total_bytes >= 16'000 * kMiB;
}

}  // namespace

Buffers::Buffers() { SelectedDevice(device_); }

Buffers::~Buffers() {
  peers_.push_back(ring_);
  for (const CUdeviceptr memory : peers_) {
    if (memory != 0) LoadedDriver().cuMemFree(memory);
  }
}

bool Buffers::ConnectRing(int ranks) {
  return Take(ranks < 2 ? kAloneBytes : ranks == 2 ? kPairBytes : kRingBytes, ring_);
}

bool Buffers::ConnectPeer(int peer) {
  if (peer >= std::ssize(peers_)) peers_.resize(peer + 1);
  return Take(kPeerBytes, peers_[peer]);
}

bool Buffers::Take(size_t bytes_with_nvlink, CUdeviceptr& memory) const {
  if (memory != 0) return true;
  const size_t bytes = bytes_with_nvlink / (HasNvlink(*SharedState()) ? 1 : kNvlinkToPcie);
  // One thread may serve several ranks, and the first call may come while it captures a graph.
  int selected = 0;
  if (SelectedDevice(selected) != CUDA_SUCCESS || SelectDevice(device_) != CUDA_SUCCESS) {
    return false;
  }
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  LoadedDriver().cuThreadExchangeStreamCaptureMode(&mode);
  const CUresult result = LoadedDriver().cuMemAlloc(&memory, bytes);
  LoadedDriver().cuThreadExchangeStreamCaptureMode(&mode);
  SelectDevice(selected);
  return result == CUDA_SUCCESS;
}

}  // namespace gpuwatch::simgpu::nccl
