#ifndef TOOLS_SIMGPU_LAUNCH_H_
#define TOOLS_SIMGPU_LAUNCH_H_

#include <filesystem>
#include <string_view>

namespace gpuwatch::simgpu {

// Parses SPEC, makes the run's shared state under `state_folder` (an existing private folder), and
// sets this process's environment so that the commands it execs or spawns, and its own later dlopen
// of `library_folder`/libnvidia-ml.so.1, see the simulated GPUs.
// Throws std::runtime_error with a one-line message that names the cause.
void Activate(std::string_view spec, const std::filesystem::path& library_folder,
              const std::filesystem::path& state_folder);

// Preloads only the libraries that give a run its own view of files, and start a trial's Python.
void ActivateLayer(const std::filesystem::path& library_folder);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_LAUNCH_H_
