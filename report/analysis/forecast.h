#pragma once

#include <optional>
#include <string>

#include "report/model/process.h"

namespace gpuwatch {

// Growth that hasn't filled the card yet, but would.
struct Forecast {
  const Stack* stack = nullptr;
  Ordinal ordinal = Ordinal::kNone;
  Bytes per_step = 0;
  int64_t since_step = 0;
  int64_t steps_left = 0;
};

// The soonest on any of the process's GPUs.
std::optional<Forecast> ForecastOf(const Process& process);

// "train.py:9 grows 48 MiB a step since step 3, and at that rate fills GPU 0 in about 120 more
// steps".
std::string Describe(const Forecast& forecast);

}  // namespace gpuwatch
