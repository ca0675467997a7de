#pragma once

#include <filesystem>
#include <vector>

#include "report/model/machine.h"

namespace gpuwatch {

// NVIDIA's management library, which the driver installs. It creates no context.
class Nvml {
 public:
  explicit Nvml(const std::filesystem::path& library = "libnvidia-ml.so.1");
  ~Nvml();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  // Each GPU, followed by its MIG instances. Empty where there is no NVML.
  [[nodiscard]] std::vector<MachineGpu> Gpus() const;
  [[nodiscard]] SimulationNotes Simulation() const;

 private:
  void* library_ = nullptr;
};

}  // namespace gpuwatch
