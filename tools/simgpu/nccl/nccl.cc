#include "tools/simgpu/client/contexts.h"
#include "tools/simgpu/client/driver.h"
#include "tools/simgpu/client/handle.h"
#include "tools/simgpu/generated.h"
#include "tools/simgpu/state/layout.h"
#include "tools/simgpu/state/notes.h"

// Communicators within one process, for DataParallel or a job of one rank. A collective is a
// kernel: no data moves. Ranks in several processes compare what they exchange, so they can't be
// served that way.
namespace gpuwatch::simgpu {
namespace {

constexpr int kVersion = 22809;
constexpr size_t kCommunicatorBytes = 16 * kMiB;

enum Status : int { kSuccess = 0, kCudaError = 1, kInvalidArgument = 4, kInvalidUsage = 5 };

struct UniqueId {
  char bytes[128];
};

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

Status ncclGetUniqueId(UniqueId* id) { return Output(id, UniqueId{}); }

Status ncclCommInitRank(Communicator** communicator, int ranks, UniqueId /*id*/, int rank) {
  if (rank < 0 || rank >= ranks) return kInvalidArgument;
  if (ranks > 1) return Refuse(__func__, kInvalidUsage);
  int device = 0;
  if (SelectedDevice(device) != CUDA_SUCCESS) return kCudaError;
  return ncclCommInitAll(communicator, 1, &device);
}

Status ncclCommInitRankConfig(Communicator** communicator, int ranks, UniqueId id, int rank) {
  return ncclCommInitRank(communicator, ranks, id, rank);
}

Status ncclCommFinalize(Communicator*) { return kSuccess; }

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

Status ncclMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (EnsureContext() != CUDA_SUCCESS) return kCudaError;
  return LoadedDriver().cuMemAlloc(address, bytes) == CUDA_SUCCESS ? kSuccess : kCudaError;
}

Status ncclMemFree(CUdeviceptr address) {
  if (EnsureContext() != CUDA_SUCCESS) return kCudaError;
  return address == 0 || LoadedDriver().cuMemFree(address) == CUDA_SUCCESS ? kSuccess : kCudaError;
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
