#pragma once

#include <optional>

#include "report/model/run.h"

namespace gpuwatch {

// The rank whose peak is farthest from its peers', and the line that accounts for most of that.
struct Outlier {
  const Process* process = nullptr;
  const Stack* stack = nullptr;
  Bytes difference = 0;  // from the middle rank
  Bytes at_line = 0;
};

std::optional<Outlier> FindOutlier(const Run& run);

}  // namespace gpuwatch
