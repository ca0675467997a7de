#include "tools/simgpu/client/contexts.h"
#include "tools/simgpu/client/handle.h"
#include "tools/simgpu/generated.h"
#include "tools/simgpu/state/layout.h"

// Communicators within one process, as DataParallel uses them. A collective is a kernel: no data
// moves. Ranks in several processes compare what they exchange, so they can't be served that way.
namespace gpuwatch::simgpu {
namespace {

constexpr int kVersion = 22809;
constexpr size_t kCommunicatorBytes = 16 * kMiB;

enum Status : int { kSuccess = 0, kCudaError = 1, kInvalidArgument = 4, kInvalidUsage = 5 };

struct Communicator : Handle {
  int rank;
  int ranks;
};

template <typename T>
Status Output(T* output, T value) {
  if (output == nullptr) return kInvalidArgument;
  *output = value;
  return kSuccess;
}

Status Collective(const Communicator* communicator, CUstream stream) {
  if (communicator == nullptr) return kInvalidArgument;
  return LaunchKernel(stream) == CUDA_SUCCESS ? kSuccess : kCudaError;
}

}  // namespace

// NCCL has no status for this.
int NotSupported() { return kInvalidUsage; }

extern "C" {

Status ncclGetVersion(int* version) { return Output(version, kVersion); }
const char* ncclGetLastError() { return ""; }

const char* ncclGetErrorString(Status status) {
  switch (status) {
    case kSuccess:
      return "no error";
    case kCudaError:
      return "a CUDA call failed";
    case kInvalidArgument:
      return "invalid argument";
    default:
      return "not supported by the simulated GPU";
  }
}

Status ncclCommInitAll(Communicator** communicators, int ranks, const int* devices) {
  if (communicators == nullptr || ranks < 1) return kInvalidArgument;
  int original = 0;
  if (EnsureContext() != CUDA_SUCCESS || SelectedDevice(original) != CUDA_SUCCESS)
    return kCudaError;
  int made = 0;
  while (made < ranks && SelectDevice(devices == nullptr ? made : devices[made]) == CUDA_SUCCESS &&
         CreateHandle(&communicators[made], kCommunicatorBytes) == CUDA_SUCCESS) {
    communicators[made]->rank = made;
    communicators[made++]->ranks = ranks;
  }
  SelectDevice(original);
  if (made == ranks) return kSuccess;
  while (made > 0) DestroyHandle(communicators[--made]);
  return kCudaError;
}

Status ncclCommDestroy(Communicator* communicator) {
  DestroyHandle(communicator);
  return kSuccess;
}

Status ncclCommAbort(Communicator* communicator) { return ncclCommDestroy(communicator); }

Status ncclCommCount(const Communicator* communicator, int* ranks) {
  return communicator == nullptr ? kInvalidArgument : Output(ranks, communicator->ranks);
}

Status ncclCommUserRank(const Communicator* communicator, int* rank) {
  return communicator == nullptr ? kInvalidArgument : Output(rank, communicator->rank);
}

Status ncclCommGetAsyncError(Communicator*, Status* status) { return Output(status, kSuccess); }
Status ncclGroupStart() { return kSuccess; }
Status ncclGroupEnd() { return kSuccess; }

Status ncclBcast(void* /*buffer*/, size_t /*count*/, int /*type*/, int /*root*/,
                 Communicator* communicator, CUstream stream) {
  return Collective(communicator, stream);
}

Status ncclBroadcast(void* /*from*/, void* /*to*/, size_t /*count*/, int /*type*/, int /*root*/,
                     Communicator* communicator, CUstream stream) {
  return Collective(communicator, stream);
}

Status ncclReduce(void* /*from*/, void* /*to*/, size_t /*count*/, int /*type*/, int /*operation*/,
                  int /*root*/, Communicator* communicator, CUstream stream) {
  return Collective(communicator, stream);
}

Status ncclAllReduce(void* /*from*/, void* /*to*/, size_t /*count*/, int /*type*/,
                     int /*operation*/, Communicator* communicator, CUstream stream) {
  return Collective(communicator, stream);
}

Status ncclReduceScatter(void* /*from*/, void* /*to*/, size_t /*count*/, int /*type*/,
                         int /*operation*/, Communicator* communicator, CUstream stream) {
  return Collective(communicator, stream);
}

Status ncclAllGather(void* /*from*/, void* /*to*/, size_t /*count*/, int /*type*/,
                     Communicator* communicator, CUstream stream) {
  return Collective(communicator, stream);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
