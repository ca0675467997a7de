// Loops that have no backward pass to mark their turns: evaluation, generation, native code.
#pragma once

#include <span>
#include <vector>

#include "report/analysis/phases.h"
#include "report/model/memory.h"

namespace gpuwatch {

struct Allocation {
  uint64_t tick;
  uint32_t site;
  Bytes bytes;
  Phase phase;
};

// Where each turn of the loop that is running starts, as indices into `allocations`. Empty if
// there is none, or if it only goes over the layers or time steps of one training step.
// `steps` are the starts of the training steps.
std::vector<size_t> FindPasses(const Memory& memory, std::span<const Allocation> allocations,
                               std::span<const size_t> steps, const Stack* now);

}  // namespace gpuwatch
