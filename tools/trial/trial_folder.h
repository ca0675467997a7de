#pragma once

#include <filesystem>

#include "tools/simgpu/state_file.h"

namespace gpuwatch::trial {

// Where one trial keeps its captures and what the command writes. It is removed with this object,
// or by a later trial if every process of this one is killed.
class TrialFolder {
 public:
  static constexpr char kStateLink[] = "simulation";  // to the simulated GPUs' state

  TrialFolder();
  ~TrialFolder();
  TrialFolder(const TrialFolder&) = delete;
  TrialFolder& operator=(const TrialFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path output() const { return path_ / "output"; }
  // For another trial: removes what the last one recorded, and gives it other simulated GPUs.
  void Renew(const simgpu::Spec& spec) const;

 private:
  std::filesystem::path path_;
  int lock_ = -1;
};

}  // namespace gpuwatch::trial
