// Lists of GPUs: what CUDA makes of CUDA_VISIBLE_DEVICES, and what a person meant by it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/model/process.h"

namespace gpuwatch {

// An index, or the start of a UUID with its "GPU-" or "MIG-".
struct Selector {
  std::optional<int> index;
  std::string uuid;

  [[nodiscard]] std::string Text() const { return index ? std::to_string(*index) : uuid; }
  [[nodiscard]] bool Starts(const std::string& whole_uuid) const;
  // Taking an index as nvidia-smi's.
  [[nodiscard]] bool Names(const MachineGpu& gpu) const {
    return index == static_cast<int>(gpu.index) || Starts(gpu.uuid);
  }
  bool operator==(const Selector&) const = default;
};

// As CUDA reads it: up to the first entry that is no selector, and nothing if one is repeated.
std::vector<Selector> AsCudaReads(std::string_view list);

struct Meant {
  std::vector<Selector> selectors;
  std::string unknown;  // the first word that means nothing, if any
};
// As a person reads it, through quotes, brackets, spaces, semicolons, ranges and "gpu1". The list
// ends at -1 or a word such as "none".
Meant AsMeant(std::string_view list);

// The number that picks this GPU in CUDA_VISIBLE_DEVICES, where the process shows it.
std::optional<int> CudaIndex(const Process& process, const Gpu& gpu);
// Whether CUDA would have shown the GPU under this value. Nothing where that can't be told.
std::optional<bool> Shows(const std::optional<std::string>& list, const Process& process,
                          const Gpu& gpu);

// The GPUs that --expect-gpu named, in its order.
std::vector<const MachineGpu*> ExpectedGpus(const Process& process);
// The variables that give a program this GPU alone.
std::string SelectingCommand(const Process& process, const MachineGpu& gpu);
// Whether a scheduler chose the process's GPUs, so that the list is not the user's to change.
bool IsScheduled(const Process& process);

// The UUIDs of the GPUs that --expect-gpu names, with their MIG instances. Throws
// std::runtime_error with one line that names the cause and lists the GPUs that exist.
std::vector<std::string> ResolveExpected(std::string_view list,
                                         const std::vector<MachineGpu>& gpus);

}  // namespace gpuwatch
