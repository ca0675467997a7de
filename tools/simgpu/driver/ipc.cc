#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>

#include "tools/simgpu/driver/address_space.h"
#include "tools/simgpu/driver/allocations.h"
#include "tools/simgpu/driver/context.h"

// An opened handle is a range of addresses. The memory stays on its owner's account, and its
// contents are not shared.
namespace gpuwatch::simgpu {
namespace {

struct Exported {
  bool operator==(const Exported&) const = default;

  pid_t owner;
  CUdeviceptr address;
  size_t size;
};

struct Import {
  Exported exported;
  CUcontext context;
  int references;
};

struct Imports {
  std::recursive_mutex mutex;  // a close releases the allocation, which erases the import
  std::map<CUdeviceptr, Import> by_address;
};

}  // namespace

extern "C" {

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  RETURN_IF_ERROR(CheckContext());
  const std::optional<Allocation> allocation = FindAllocation(address);
  if (!allocation || allocation->kind != Kind::kLinear) return CUDA_ERROR_INVALID_VALUE;
  RETURN_IF_ERROR(Output(handle, CUipcMemHandle{}));
  // Clients compare handles byte by byte, so padding must not reach them.
  const uint64_t words[] = {static_cast<uint64_t>(getpid()), allocation->address, allocation->size};
  memcpy(handle->reserved, words, sizeof(words));
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* opened, CUipcMemHandle handle, unsigned) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(CurrentContext(context));
  uint64_t words[3];
  memcpy(words, handle.reserved, sizeof(words));
  const Exported exported{static_cast<pid_t>(words[0]), words[1], words[2]};
  if (opened == nullptr || exported.size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (exported.owner == getpid()) return CUDA_ERROR_INVALID_CONTEXT;

  auto& imports = PerProcess<Imports>();
  const std::lock_guard lock(imports.mutex);
  for (auto& [address, import] : imports.by_address) {
    if (import.exported != exported || import.context != context) continue;
    ++import.references;
    return Output(opened, address);
  }
  CUdeviceptr address = 0;
  RETURN_IF_ERROR(ReserveAddresses(exported.size, kGranule, address));
  imports.by_address[address] = {exported, context, 1};
  AddAllocation({address, exported.size, Kind::kImported, context->device, context},
                [&imports, address, size = exported.size] {
                  const std::lock_guard lock(imports.mutex);
                  imports.by_address.erase(address);
                  ReleaseAddresses(address, size);
                });
  return Output(opened, address);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  RETURN_IF_ERROR(CheckContext());
  auto& imports = PerProcess<Imports>();
  const std::lock_guard lock(imports.mutex);
  const auto found = imports.by_address.find(address);
  if (found == imports.by_address.end()) return CUDA_ERROR_INVALID_VALUE;
  return --found->second.references > 0 ? CUDA_SUCCESS : FreeAllocation(address, {Kind::kImported});
}

// Every event is complete, so a new one is as good as the other process's.
CUresult cuIpcGetEventHandle(CUipcEventHandle* handle, CUevent event) {
  RETURN_IF_ERROR(cuEventQuery(event));
  return Output(handle, CUipcEventHandle{});
}

CUresult cuIpcOpenEventHandle(CUevent* event, CUipcEventHandle) {
  return cuEventCreate(event, CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
