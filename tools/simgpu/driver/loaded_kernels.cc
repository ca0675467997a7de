#include "tools/simgpu/driver/loaded_kernels.h"

#include <map>
#include <mutex>
#include <string>

#include "tools/simgpu/driver/context.h"
#include "tools/simgpu/driver/heap.h"
#include "tools/simgpu/state/state.h"

namespace gpuwatch::simgpu {
namespace {

struct Copy {
  uint64_t context_id;  // which changes when a primary context is reset
  CUdeviceptr address;
};

struct Kernels {
  std::mutex mutex;
  std::map<void*, std::map<std::string, char>> named;  // a handle is the address of its entry
  std::map<CUfunction, void*> owners;
  std::map<CUfunction, std::map<CUcontext, Copy>> loaded;
};

bool IsLive(CUcontext context, const Copy& copy) {
  return context->active && context->id == copy.context_id;
}

}  // namespace

CUfunction KernelNamed(void* owner, const char* name) {
  auto& kernels = PerProcess<Kernels>();
  const std::lock_guard lock(kernels.mutex);
  const auto kernel = reinterpret_cast<CUfunction>(&kernels.named[owner][name]);
  kernels.owners[kernel] = owner;
  return kernel;
}

void* OwnerOf(CUfunction kernel) {
  auto& kernels = PerProcess<Kernels>();
  const std::lock_guard lock(kernels.mutex);
  const auto found = kernels.owners.find(kernel);
  return found == kernels.owners.end() ? nullptr : found->second;
}

CUresult LoadKernel(CUfunction kernel) {
  const State* state = SharedState();
  if (state == nullptr || state->kernel_bytes + state->code_bytes == 0) return CUDA_SUCCESS;
  CUcontext context = nullptr;
  RETURN_IF_ERROR(CurrentContext(context));
  RETURN_IF_ERROR(LoadFirstKernels(context));
  if (state->kernel_bytes == 0) return CUDA_SUCCESS;
  auto& kernels = PerProcess<Kernels>();
  const std::lock_guard lock(kernels.mutex);
  Copy& copy = kernels.loaded[kernel][context];
  if (IsLive(context, copy)) return CUDA_SUCCESS;
  RETURN_IF_ERROR(AllocateOnDevice(state->kernel_bytes, Kind::kModule, copy.address));
  copy.context_id = context->id;
  return CUDA_SUCCESS;
}

void UnloadKernelsOf(void* owner) {
  auto& kernels = PerProcess<Kernels>();
  const std::lock_guard lock(kernels.mutex);
  for (auto& [name, entry] : kernels.named[owner]) {
    const auto kernel = reinterpret_cast<CUfunction>(&entry);
    for (const auto& [context, copy] : kernels.loaded[kernel]) {
      if (IsLive(context, copy)) FreeAllocation(copy.address, {Kind::kModule});
    }
    kernels.loaded.erase(kernel);
    kernels.owners.erase(kernel);
  }
  kernels.named.erase(owner);
}

}  // namespace gpuwatch::simgpu
