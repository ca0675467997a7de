#ifndef TOOLS_SIMGPU_SPEC_H_
#define TOOLS_SIMGPU_SPEC_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "report/model/card_models.h"
#include "tools/simgpu/state/layout.h"

namespace gpuwatch::simgpu {

struct Spec {
  // What the driver keeps of a named card, so that CUDA's total is less than nvidia-smi's. A size
  // that is given as a number is all usable.
  [[nodiscard]] uint64_t ReservedOf(uint64_t total_bytes) const;
  [[nodiscard]] uint64_t usable_bytes() const { return card_bytes - ReservedOf(card_bytes); }

  const CardModel* model = nullptr;  // null where only a size was given
  uint64_t card_bytes = 0;
  std::vector<uint64_t> busy_bytes;  // one entry per card
  uint64_t context_bytes = 300 * kMiB;
  uint64_t kernel_bytes = 0;  // what loading one kernel takes
  int capability = 80;        // the oldest with bfloat16 and fused attention
  int nvml_attach_millis = 0;
  int mig_instances = 0;
  bool reversed_order = false;
  bool hidden_pids = false;
  bool mps = false;
  bool host_pages = true;
  bool oversubscribes = true;
  bool convolution_workspace = true;
};

// Throws std::runtime_error with a one-line message that names the cause.
Spec ParseSpec(std::string_view text);
// The text that parses to `spec`.
std::string SpecText(const Spec& spec);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_SPEC_H_
