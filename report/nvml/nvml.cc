#include "report/nvml/nvml.h"

#include <dlfcn.h>

#include <algorithm>
#include <set>
#include <span>

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

namespace gpuwatch {
namespace {

template <typename Function, typename... Arguments>
nvmlReturn_t Invoke(void* library, const char* name, Arguments... arguments) {
  auto* function = library ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
  return function ? function(arguments...) : NVML_ERROR_FUNCTION_NOT_FOUND;
}
#define NVML(name, ...) \
  (Invoke<decltype(name)>(library, #name __VA_OPT__(, ) __VA_ARGS__) == NVML_SUCCESS)

std::vector<Tenant> TenantsOf(void* library, nvmlDevice_t device, bool only_cuda_users) {
  const char* const graphics = "nvmlDeviceGetGraphicsRunningProcesses_v2";
  constexpr unsigned kMost = 1024;
  std::vector<Tenant> tenants;
  // Version 2, since some drivers changed version 3's record without renaming it.
  for (const char* name : {"nvmlDeviceGetComputeRunningProcesses_v2",
                           "nvmlDeviceGetMPSComputeRunningProcesses_v2", graphics}) {
    if (only_cuda_users && name == graphics) continue;
    std::vector<nvmlProcessInfo_v2_t> records(2 * kMost);
    unsigned count = kMost;
    if (Invoke<decltype(nvmlDeviceGetComputeRunningProcesses_v2)>(library, name, device, &count,
                                                                  records.data()) != NVML_SUCCESS) {
      continue;
    }
    for (const auto& record : std::span(records).first(std::min(count, kMost))) {
      const int pid = static_cast<int>(record.pid);
      if (only_cuda_users && record.usedGpuMemory == 0) continue;
      // "Not available" is all ones, so -1.
      if (std::ranges::count(tenants, pid, &Tenant::pid) == 0) {
        tenants.push_back({.pid = pid, .bytes = static_cast<Bytes>(record.usedGpuMemory)});
      }
    }
  }
  return tenants;
}

bool Describe(void* library, nvmlDevice_t device, bool only_cuda_users, MachineGpu& gpu) {
  char text[NVML_DEVICE_UUID_V2_BUFFER_SIZE] = {};
  if (!NVML(nvmlDeviceGetUUID, device, text, sizeof(text))) return false;
  gpu.uuid = text;
  if (NVML(nvmlDeviceGetName, device, text, sizeof(text))) gpu.name = text;
  if (nvmlMemory_t memory; NVML(nvmlDeviceGetMemoryInfo, device, &memory)) {
    gpu.total = static_cast<Bytes>(memory.total);
    gpu.free = static_cast<Bytes>(memory.free);
  }
  if (nvmlMemory_v2_t memory = {nvmlMemory_v2}; NVML(nvmlDeviceGetMemoryInfo_v2, device, &memory))
    gpu.total -= static_cast<Bytes>(memory.reserved);
  if (int major = 0, minor = 0; NVML(nvmlDeviceGetCudaComputeCapability, device, &major, &minor)) {
    gpu.capability = 10 * major + minor;
  }
  gpu.tenants = TenantsOf(library, device, only_cuda_users);
  return true;
}

std::vector<MachineGpu> CardOf(void* library, nvmlDevice_t device, unsigned index,
                               bool only_cuda_users) {
  MachineGpu gpu = {.index = SmiIndex{static_cast<int>(index)}};
  if (!Describe(library, device, only_cuda_users, gpu)) return {};
  std::vector<MachineGpu> card = {gpu};
  unsigned slots = 0;
  if (!NVML(nvmlDeviceGetMaxMigDeviceCount, device, &slots)) return card;
  for (unsigned slot = 0; slot < slots; ++slot) {
    nvmlDevice_t handle{};
    MachineGpu instance = {.index = gpu.index, .parent_uuid = gpu.uuid};
    if (NVML(nvmlDeviceGetMigDeviceHandleByIndex, device, slot, &handle) &&
        Describe(library, handle, only_cuda_users, instance)) {
      card.push_back(instance);
    }
  }
  return card;
}

}  // namespace

Nvml::Nvml(const std::filesystem::path& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (NVML(nvmlInit_v2)) library_ = library;
}

Nvml::~Nvml() { Invoke<decltype(nvmlShutdown)>(library_, "nvmlShutdown"); }

unsigned Nvml::Count() const {
  void* library = library_;
  unsigned count = 0;
  return NVML(nvmlDeviceGetCount_v2, &count) ? count : 0;
}

void Nvml::ForEachCard(const std::vector<std::string>& first,
                       const std::function<void(const std::vector<MachineGpu>&)>& tell) const {
  void* library = library_;
  std::set<unsigned> told;
  nvmlDevice_t device{};
  for (const std::string& uuid : first) {
    unsigned index = 0;
    if (NVML(nvmlDeviceGetHandleByUUID, uuid.c_str(), &device) &&
        NVML(nvmlDeviceGetIndex, device, &index) && told.insert(index).second) {
      tell(CardOf(library, device, index, only_cuda_users_));
    }
  }
  for (unsigned index = 0, count = Count(); index < count; ++index) {
    if (!told.contains(index) && NVML(nvmlDeviceGetHandleByIndex_v2, index, &device)) {
      tell(CardOf(library, device, index, only_cuda_users_));
    }
  }
}

std::vector<MachineGpu> Nvml::Gpus() const {
  std::vector<MachineGpu> gpus;
  ForEachCard({}, [&](const auto& card) { gpus.insert(gpus.end(), card.begin(), card.end()); });
  return gpus;
}

SimulationNotes Nvml::Simulation() const {
  unsigned long long zero_reads = 0;
  char unsupported[1024] = {};
  Invoke<nvmlReturn_t(unsigned long long*, char*, size_t)>(
      library_, "gpuwatchSimulationNotes", &zero_reads, unsupported, sizeof(unsupported));
  return {zero_reads, unsupported};
}

}  // namespace gpuwatch
