// The questions that `gpuwatch doctor` asks. None of them starts CUDA or imports PyTorch.
#pragma once

#include <string>
#include <vector>

namespace gpuwatch {

struct Checkup {
  std::string part;
  std::string found;
  std::string remedy;  // empty if all is well
};

// The library, the capture folder, the driver and NVML.
std::vector<Checkup> CheckMachine();
// Python and PyTorch. An empty `python` means the one on the PATH.
std::vector<Checkup> CheckPython(const std::string& python);

}  // namespace gpuwatch
