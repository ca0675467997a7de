#pragma once

#include <optional>
#include <string>

#include "report/model/process.h"

namespace gpuwatch {

// The soonest on any of the process's GPUs.
std::optional<Forecast> ForecastOf(const Process& process);

// "train.py:9 grows 48 MiB a step since step 3, and at that rate fills GPU 0 in about 120 more
// steps".
std::string Describe(const Forecast& forecast);

}  // namespace gpuwatch
