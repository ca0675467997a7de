#include <dlfcn.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "interpose/capture/places.h"
#include "report/model/words.h"
#include "report/reader/default_folder.h"
#include "tools/cli/checkup.h"
#include "tools/cli/installation.h"

namespace gpuwatch {
namespace {

Checkup CheckLibrary() try {
  const std::string path = LibraryPath();
  if (!dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    return {"library", dlerror(), "Install gpuwatch again, on a file system that allows programs."};
  }
  if (!dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL)) {
    return {"library", path + ", but no libunwind.so.8",
            "Native stacks will have one frame each. Install libunwind8, or gpuwatch's wheel."};
  }
  return {"library", absl::StrCat(GPUWATCH_VERSION ", ", path)};
} catch (const std::runtime_error& error) {
  return {"library", error.what(), "Nothing can be watched until that is put right."};
}

Checkup CheckFolder() try {
  return {"captures", DefaultFolder()};
} catch (const std::runtime_error& error) {
  return {"captures", error.what(), "Set TMPDIR or GPUWATCH_OUT to a folder that you can write."};
}

Checkup CheckDriver(bool simulated) {
  constexpr int kOldest = 11030;  // the first with cuGetProcAddress
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  const auto get_version =
      driver ? reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion")) : nullptr;
  if (int version = 0; get_version && get_version(&version) == 0) {
    return {"driver",
            absl::StrFormat("CUDA %d.%d%s", version / 1000, version % 1000 / 10,
                            simulated ? " (simulated)" : ""),
            version < kOldest ? "Upgrade NVIDIA's driver to one for CUDA 11.3 or later." : ""};
  }
  return {
      "driver",
      driver ? "libcuda.so.1 doesn't answer, so it may be the toolkit's stub" : "no libcuda.so.1",
      "Install NVIDIA's driver, start the container with --gpus all, or move to a node with a "
      "GPU. To go without one: gpuwatch run --simulate 16GiB COMMAND"};
}

Checkup CheckNvml(const std::string& simulation) {
  std::map<std::string, int> kinds;
  for (const MachineGpu& gpu : NvmlFor(simulation).Gpus()) {
    if (gpu.parent_uuid.empty()) ++kinds[absl::StrCat(gpu.name, " (", Size(gpu.total), ")")];
  }
  if (kinds.empty()) {
    return {"NVML", "missing, or lists no GPU",
            "Reports can't show other processes, and --expect-gpu can't take nvidia-smi's numbers. "
            "NVML comes with the driver, and works where nvidia-smi does."};
  }
  std::vector<std::string> gpus;
  gpus.reserve(kinds.size());
  for (const auto& [kind, count] : kinds) gpus.push_back(absl::StrCat(count, " x ", kind));
  return {"NVML", List(gpus)};
}

}  // namespace

std::vector<Checkup> CheckMachine() {
  const char* label = getenv(capture::kSimulatedVariable);
  const std::string simulation = label ? label : "";
  return {CheckLibrary(), CheckFolder(), CheckDriver(!simulation.empty()), CheckNvml(simulation)};
}

}  // namespace gpuwatch
