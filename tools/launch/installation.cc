#include "tools/launch/installation.h"

#include <cstdlib>

#include "interpose/base/hash.h"
#include "interpose/capture/places.h"
#include "report/reader/default_folder.h"
#include "tools/simgpu/launch.h"

namespace gpuwatch {
namespace {

namespace fs = std::filesystem;

constexpr char kSimulation[] = "gpuwatch-simgpu";

// Beside the program, as built, or in ../lib, as installed.
fs::path InstalledPart(const std::string& name) {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  return fs::exists(folder / name) ? folder / name : folder.parent_path() / "lib" / name;
}

// The loader splits its lists at spaces and colons, and has no way to quote them.
fs::path Loadable(const std::string& name) {
  fs::path part = InstalledPart(name);
  if (!fs::exists(part))
    throw std::runtime_error(part.string() + " is missing; install gpuwatch again");
  if (part.string().find_first_of(" :;$") == std::string::npos) return part;
  const fs::path link =
      SideFolder("links") / std::to_string(Hash().AddBytes(part.parent_path().string()).value());
  if (link.string().find_first_of(" :;$") != std::string::npos) {
    throw std::runtime_error("LD_PRELOAD can't hold a path with a space or a colon, and both " +
                             part.string() + " and TMPDIR have one");
  }
  std::error_code already_there;
  fs::create_directory_symlink(part.parent_path(), link, already_there);
  return link / name;
}

}  // namespace

fs::path LibraryPath() { return Loadable("libgpuwatch.so"); }

void ActivateSimulation(const std::string& spec) {
  simgpu::Activate(spec, Loadable(kSimulation), SideFolder("simulations"));
}

void ActivateLayerAlone() { simgpu::ActivateLayer(Loadable(kSimulation)); }

Nvml NvmlFor(const std::string& simulation_label) {
  if (simulation_label.empty()) return Nvml();
  setenv(capture::kSimulatedVariable, simulation_label.c_str(), 1);
  return Nvml(InstalledPart(kSimulation) / "libnvidia-ml.so.1");
}

}  // namespace gpuwatch
