#include "tools/simgpu/state_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fstream>
#include <memory>
#include <stdexcept>

#include "tools/simgpu/machine_files.h"

namespace gpuwatch::simgpu {
namespace {

constexpr time_t kKeptSeconds = 24 * 60 * 60;

void InitSharedMutex(pthread_mutex_t& mutex) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

void InitGpu(const Spec& spec, Gpu& gpu, int card, int instance, uint64_t total_bytes,
             uint64_t busy_bytes) {
  gpu.card = card;
  gpu.instance = instance;
  gpu.total_bytes = total_bytes;
  gpu.reserved_bytes = spec.ReservedOf(total_bytes);
  gpu.busy_bytes = std::min(busy_bytes, gpu.usable_bytes());
  InitSharedMutex(gpu.charge_mutex);
}

void InitState(State& state, const Spec& spec) {
  state.cards = static_cast<int>(spec.busy_bytes.size());
  state.instances = spec.mig_instances;
  const std::string name = "Simulated " + std::string(spec.model ? spec.model->title : "GPU");
  name.copy(state.gpu_name.data(), state.gpu_name.size() - 1);
  state.capability = spec.capability;
  state.multiprocessors = spec.model ? spec.model->multiprocessors : 64;
  state.convolution_workspace = spec.convolution_workspace;
  // Of an H100's 610 MiB, 92 come with the first kernels. Every named card is given that share.
  state.code_bytes = spec.model ? RoundUp(spec.context_bytes * 15 / 100, kGranule) : 0;
  state.code_bytes = std::min(state.code_bytes, spec.context_bytes);
  state.context_bytes = spec.context_bytes - state.code_bytes;
  state.reversed_order = spec.reversed_order;
  state.hidden_pids = spec.hidden_pids;
  state.mps = spec.mps;
  state.host_pages = spec.host_pages;
  state.oversubscribes = spec.oversubscribes;
  state.kernel_bytes = spec.kernel_bytes;
  state.nvml_attach_millis = spec.nvml_attach_millis;
  InitSharedMutex(state.reading_mutex);
  InitSharedMutex(state.unsupported_mutex);
  for (int card = 0; card < state.cards; ++card) {
    InitGpu(spec, state.gpus[card], card, -1, spec.card_bytes, spec.busy_bytes[card]);
  }
  for (int instance = 0; instance < state.instances; ++instance) {
    const uint64_t share = spec.card_bytes / state.instances / kGranule * kGranule;
    InitGpu(spec, state.gpus[state.cards + instance], 0, instance, share, 0);
  }
  state.magic = kStateMagic;
}

// Returns an errno value.
int FillStateFile(int file, const std::string& path, const Spec& spec) {
  // A store to a hole on a full disk is a SIGBUS, so the part that this run uses is reserved.
  const size_t unused_gpus =
      kMaxCards + kMaxInstances - spec.busy_bytes.size() - spec.mig_instances;
  if (const int error = posix_fallocate(file, 0, sizeof(State) - unused_gpus * sizeof(Gpu))) {
    return error;
  }
  if (ftruncate(file, sizeof(State)) != 0) return errno;
  void* mapping = mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mapping == MAP_FAILED) return errno;
  InitState(*static_cast<State*>(mapping), spec);
  const int error =
      WriteMachineFiles(*static_cast<State*>(mapping), MachineFolder(path)) ? 0 : errno;
  munmap(mapping, sizeof(State));
  return error;
}

void RemoveStateFile(const std::string& path) {
  std::error_code ignored;
  if (unlink(path.c_str()) == 0) std::filesystem::remove_all(MachineFolder(path), ignored);
}

bool IsAbandoned(int folder, const char* name) {
  int launcher = 0;
  struct stat status {};
  if (sscanf(name, "simgpu-%d-", &launcher) != 1 || launcher <= 0 ||
      fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode) ||
      time(nullptr) - status.st_mtime < kKeptSeconds || kill(launcher, 0) == 0 || errno != ESRCH) {
    return false;
  }
  const int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  const bool unlocked = fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
  close(file);
  return unlocked;
}

}  // namespace

std::string CreateStateFile(const Spec& spec, const std::string& folder) {
  std::string path = folder + "/simgpu-" + std::to_string(getpid()) + "-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  const int error = file < 0 ? errno : FillStateFile(file, path, spec);
  if (file >= 0) close(file);
  if (error == 0) return path;
  if (file >= 0) RemoveStateFile(path);
  throw std::runtime_error("can't make the simulated GPU's state in " + folder + ": " +
                           strerror(error));
}

RunNotes ReadRunNotes(const std::string& path) {
  const auto state = std::make_unique<State>();
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(state.get()), sizeof(State));
  state->unsupported.back() = '\0';
  return {state->unsupported.data(), state->zero_reads > 0, state->fused_attention,
          state->largest_workspace};
}

void RemoveOldStateFiles(const std::string& folder) {
  DIR* entries = opendir(folder.c_str());
  if (entries == nullptr) return;
  while (const dirent* entry = readdir(entries)) {
    if (IsAbandoned(dirfd(entries), entry->d_name)) RemoveStateFile(folder + "/" + entry->d_name);
  }
  closedir(entries);
}

}  // namespace gpuwatch::simgpu
