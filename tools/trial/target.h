// The GPUs that the user asks about.
#pragma once

#include <optional>
#include <string>

#include "interpose/capture/layout.h"
#include "tools/simgpu/spec.h"

namespace gpuwatch::trial {

struct Target {
  simgpu::Spec spec;
  std::string title;                           // "the RTX 4090", "this machine's Tesla T4"
  std::optional<std::string> visible_devices;  // what CUDA_VISIBLE_DEVICES is to be in a trial
  bool is_here = false;                        // they are this machine's own, and real

  // What the program can have of the GPU with this number.
  [[nodiscard]] Bytes RoomOn(size_t gpu) const;
};

// From --gpu, or else this machine's GPUs. Nothing if it has none. Throws for a bad SPEC.
std::optional<Target> FindTarget(const std::optional<std::string>& option);

// The same, but with the GPUs that CUDA_VISIBLE_DEVICES hides too, where they can be simulated. A
// GPU then has the same number in a trial as it has for the user.
std::optional<Target> FindWholeTarget(const std::optional<std::string>& option);

// The same GPUs, idle, and with more memory than any real card.
simgpu::Spec Roomy(simgpu::Spec spec);

}  // namespace gpuwatch::trial
