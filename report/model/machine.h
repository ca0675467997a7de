// What NVML said of the machine's GPUs at one moment.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "interpose/capture/layout.h"

namespace gpuwatch {

// nvidia-smi's number for a GPU.
enum class SmiIndex : int {};

enum class Whose { kUnknown, kSameRun, kSameUser, kOtherUser };

struct Tenant {
  int pid = 0;
  Bytes bytes = -1;  // -1 where NVML doesn't say
  Whose owner = Whose::kUnknown;
  std::string name;  // only for the user's own
  bool suspended = false;
};

struct MachineGpu {
  SmiIndex index{};
  std::string uuid;
  std::string parent_uuid;  // for a MIG instance
  std::string name;
  Bytes total = 0;  // what programs can use, which leaves out what the driver keeps
  Bytes free = 0;
  std::vector<Tenant> tenants;
  int capability = 0;  // 86 for compute capability 8.6; known only straight from NVML
};

// What the watched process held on a GPU when NVML was asked.
struct Held {
  Bytes bytes = 0;
  Bytes rounding = 0;  // what the driver adds to them
  bool has_context = false;
};

struct Reading {
  capture::Millis time = 0;
  std::vector<MachineGpu> gpus;      // empty without NVML
  std::map<std::string, Held> held;  // by UUID

  [[nodiscard]] const MachineGpu* Find(const std::string& uuid) const {
    for (const MachineGpu& gpu : gpus) {
      if (gpu.uuid == uuid) return &gpu;
    }
    return nullptr;
  }
};

// What the simulated GPU admits to.
struct SimulationNotes {
  uint64_t zero_reads = 0;
  std::string unsupported;
};

}  // namespace gpuwatch
