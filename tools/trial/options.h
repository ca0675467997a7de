// What the user can choose about the trials of `fit` and `fix`.
#pragma once

#include <optional>
#include <string>

namespace gpuwatch {

struct TrialOptions {
  std::optional<std::string> gpu;
  std::string format = "text";
  bool to_end = false;
  bool show_output = false;
  bool download = false;
};

}  // namespace gpuwatch
