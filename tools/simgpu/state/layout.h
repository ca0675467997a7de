#ifndef TOOLS_SIMGPU_STATE_LAYOUT_H_
#define TOOLS_SIMGPU_STATE_LAYOUT_H_

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>

// The file through which the processes of one run share their GPUs. All zeros is an idle run, so
// the file stays sparse.
namespace gpuwatch::simgpu {

inline constexpr char kStateVariable[] = "GPUWATCH_SIMULATED";
inline constexpr uint64_t kStateMagic = 0x05'75'70'67'6d'69'73;  // "simgpu" and a version

inline constexpr int kMaxCards = 16;
inline constexpr int kMaxInstances = 7;
inline constexpr int kMaxProcesses = 1024;
inline constexpr int kMaxAudits = 32;

inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGranule = 2 * kMiB;

constexpr uint64_t RoundUp(uint64_t bytes, uint64_t step) {
  return (bytes + step - 1) / step * step;
}

// A card, or a MIG instance of card 0.
struct Gpu {
  uint64_t usable_bytes() const { return total_bytes - reserved_bytes; }

  int card;
  int instance;  // -1 for a card
  uint64_t total_bytes;
  uint64_t reserved_bytes;
  uint64_t busy_bytes;
  pthread_mutex_t charge_mutex;
  std::array<std::atomic<uint64_t>, kMaxProcesses> held_bytes;  // by process slot
};

// Which GPUs one process's descendants have asked for memory. It outlasts them.
struct Audit {
  struct Entry {
    std::atomic<int> pid;  // the latest to ask, or 0
    std::atomic<bool> granted;
    std::array<char, 41> uuid;
    std::array<char, 32> program;
  };

  std::atomic<int> auditor;  // its pid, or 0
  bool covers_everyone;
  std::array<Entry, kMaxCards + kMaxInstances> entries;  // in the order of State::gpus
};

struct State {
  uint64_t magic;
  int cards;
  int instances;
  std::array<char, 32> gpu_name;
  int capability;  // 86 for compute capability 8.6
  int multiprocessors;
  uint64_t context_bytes;
  uint64_t code_bytes;  // which a context takes besides, with its first kernel
  uint64_t kernel_bytes;
  int nvml_attach_millis;
  bool reversed_order;
  bool hidden_pids;
  bool mps;
  bool host_pages;
  bool oversubscribes;
  bool convolution_workspace;

  std::atomic<bool> fused_attention;        // such a kernel has been launched
  std::atomic<uint64_t> largest_workspace;  // that a convolution has run with
  pthread_mutex_t reading_mutex;  // held while a count of zero_reads may yet be taken back
  std::atomic<uint64_t> zero_reads;
  pthread_mutex_t unsupported_mutex;
  std::array<char, 2048> unsupported;

  std::atomic<int> slots_used;
  std::array<std::atomic<int>, kMaxProcesses> pids;  // 0 for a free slot

  std::array<Audit, kMaxAudits> audits;

  // The cards in nvidia-smi's order, then the instances.
  std::array<Gpu, kMaxCards + kMaxInstances> gpus;
};

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_STATE_LAYOUT_H_
