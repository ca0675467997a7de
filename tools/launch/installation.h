// The parts that are installed with this program.
#pragma once

#include <filesystem>
#include <string>

#include "report/nvml/nvml.h"

namespace gpuwatch {

// Both throw where a part is missing. The paths have no character that LD_PRELOAD can't hold.
std::filesystem::path LibraryPath();
void ActivateSimulation(const std::string& spec);
// The same for the private layer and the trials' Python, with this machine's own GPUs.
void ActivateLayerAlone();

// The NVML that a process saw: the simulated one, if it has that label.
Nvml NvmlFor(const std::string& simulation_label);

}  // namespace gpuwatch
