#pragma once

#include <string>
#include <vector>

#include "report/model/process.h"

namespace gpuwatch {

// What a report on this process couldn't see, or saw only on a simulation. A sentence each.
std::vector<std::string> CaveatsOf(const Process& process);

}  // namespace gpuwatch
