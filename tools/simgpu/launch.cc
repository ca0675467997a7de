#include "tools/simgpu/launch.h"

#include <unistd.h>

#include <cstdlib>
#include <span>
#include <stdexcept>
#include <string>

#include "tools/simgpu/spec.h"
#include "tools/simgpu/state_file.h"

namespace gpuwatch::simgpu {
namespace {

constexpr const char* kSearchedLibraries[] = {"libcuda.so.1", "libnvidia-ml.so.1"};

// A wheel finds its own copies of these by RPATH, which comes before LD_LIBRARY_PATH. Symbol
// versions keep CUDA 13's and CUDA 12's apart. The last three give PyTorch's small tensors their
// values, and give the run its own view of files: see tools/layer.
constexpr const char* kPreloadedLibraries[] = {
    "libcudart.so.13",    "libcublas.so.13",   "libcublasLt.so.13", "libcudnn.so.9",
    "libnccl.so.2",       "libcudart.so.12",   "libcublas.so.12",   "libcublasLt.so.12",
    "libcudnn.so.8",      "libcufft.so.12",    "libcufft.so.11",    "libcusolver.so.12",
    "libcusolver.so.11",  "libcusparse.so.12", "libvalueswitch.so", "libgpuwatchlayer.so",
    "libgpuwatchtrial.so"};

std::string Variable(const char* name) {
  const char* value = getenv(name);
  return value == nullptr ? "" : value;
}

std::string Joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ":" + second;
}

void RequireLibrary(const std::string& folder, const char* name) {
  if (access((folder + "/" + name).c_str(), R_OK) != 0) {
    throw std::runtime_error("the simulated GPU is not installed: can't read " + folder + "/" +
                             name);
  }
}

std::string PreloadList(const std::string& folder, const Spec& spec) {
  // LD_PRELOAD splits at spaces too. Bare names work there, as long as LD_LIBRARY_PATH is kept.
  const std::string prefix = folder.find(' ') == std::string::npos ? folder + "/" : "";
  std::string list;
  for (const char* name : kPreloadedLibraries) {
    list.append(list.empty() ? "" : ":").append(prefix).append(name);
  }
  // CUDA 13's own run-time compiler refuses older cards.
  if (spec.capability < 75) list.append(":").append(prefix).append("libnvrtc.so.13");
  return list;
}

}  // namespace

void Activate(std::string_view spec, const std::filesystem::path& library_folder,
              const std::filesystem::path& state_folder) {
  const Spec parsed = ParseSpec(spec);
  const std::string folder = std::filesystem::absolute(library_folder);
  if (folder.find_first_of(":;") != std::string::npos) {
    throw std::runtime_error("the simulated GPU can't be loaded from " + folder +
                             ": the loader splits paths at ':' and ';'");
  }
  for (const char* name : kSearchedLibraries) RequireLibrary(folder, name);
  for (const char* name : kPreloadedLibraries) RequireLibrary(folder, name);

  const std::string states = std::filesystem::absolute(state_folder);
  RemoveOldStateFiles(states);
  const std::string state = CreateStateFile(parsed, states);
  setenv(kStateVariable, state.c_str(), 1);
  // For nvidia-smi. With no PATH, programs are looked for in these two.
  setenv("PATH", Joined(folder, getenv("PATH") ? Variable("PATH") : "/bin:/usr/bin").c_str(), 1);
  // JAX would ask CUPTI for its version, which needs NVIDIA's driver, and then stay on the CPU.
  setenv("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1", 1);
  // These two keep an index in host memory that is a 32nd of their pool. On a card that is larger
  // than any real one, a pool taken in advance would need more of that than most hosts have.
  if (constexpr uint64_t kLargestRealCard = uint64_t{256} << 30;
      parsed.card_bytes > kLargestRealCard) {
    setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false", 1);
    setenv("TF_FORCE_GPU_ALLOW_GROWTH", "true", 1);
  }
  setenv("LD_LIBRARY_PATH", Joined(folder, Variable("LD_LIBRARY_PATH")).c_str(), 1);
  setenv("LD_PRELOAD", Joined(Variable("LD_PRELOAD"), PreloadList(folder, parsed)).c_str(), 1);
}

void ActivateLayer(const std::filesystem::path& library_folder) {
  std::string list = Variable("LD_PRELOAD");
  for (const char* name : std::span(kPreloadedLibraries).last(2)) {
    list = Joined(list, std::filesystem::absolute(library_folder) / name);
  }
  // LD_LIBRARY_PATH can't stand in here, since it would also lead to the simulated driver.
  if (library_folder.native().find(' ') != std::string::npos)
    throw std::runtime_error("the private layer can't be loaded from a path with a space");
  setenv("LD_PRELOAD", list.c_str(), 1);
}

}  // namespace gpuwatch::simgpu
