// The ways in which a user asks a program to stay on the CPU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/model/stack.h"

namespace gpuwatch {

// The option that asks for the CPU, in a standard form that holds nothing else of the command
// line. Empty if there is none.
std::string CpuOption(const std::vector<std::string>& arguments);

struct CpuLiteral {
  int line;
  std::string name;
};
// A `use_cpu=True` or `no_cuda=True` that no condition guards.
std::optional<CpuLiteral> FindCpuLiteral(const Source& source);

}  // namespace gpuwatch
