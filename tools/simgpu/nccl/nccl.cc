#include <atomic>

#include "tools/simgpu/client/contexts.h"
#include "tools/simgpu/client/driver.h"
#include "tools/simgpu/generated.h"
#include "tools/simgpu/nccl/communicator.h"

// NCCL's errors, its memory, and the calls that have nothing to do here.
namespace gpuwatch::simgpu {

// NCCL has no status for this.
int NotSupported() { return nccl::Fail(nccl::kInvalidUsage, "not supported by the simulated GPU"); }

namespace nccl {
namespace {

constexpr int kVersion = 22809;

constinit std::atomic<const char*> last_error = "";

}  // namespace

Status Fail(Status status, const char* reason) {
  last_error = reason;
  return status;
}

extern "C" {

Status ncclGetVersion(int* version) { return Output(version, kVersion); }
const char* ncclGetLastError() { return last_error; }

const char* ncclGetErrorString(Status status) {
  switch (status) {
    case kSuccess:
      return "no error";
    case kCudaError:
      return "a CUDA call failed";
    case kSystemError:
      return "a system call failed";
    case kInvalidArgument:
      return "invalid argument";
    case kRemoteError:
      return "another rank has ended";
    default:
      return "invalid usage";
  }
}

Status ncclMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (EnsureContext() != CUDA_SUCCESS) return kCudaError;
  if (LoadedDriver().cuMemAlloc(address, bytes) == CUDA_SUCCESS) return kSuccess;
  // The real one asks again, in another way.
  return LoadedDriver().cuMemAlloc(address, bytes) == CUDA_SUCCESS ? kSuccess : kCudaError;
}

Status ncclMemFree(CUdeviceptr address) {
  if (EnsureContext() != CUDA_SUCCESS) return kCudaError;
  return address == 0 || LoadedDriver().cuMemFree(address) == CUDA_SUCCESS ? kSuccess : kCudaError;
}

Status ncclCommRegister(Communicator*, void* buffer, size_t, void** handle) {
  return Output(handle, buffer);
}

Status ncclCommDeregister() { return kSuccess; }
Status ncclCommFinalize() { return kSuccess; }
Status ncclCommGetAsyncError(Communicator*, Status* status) { return Output(status, kSuccess); }

}  // extern "C"
}  // namespace nccl
}  // namespace gpuwatch::simgpu
