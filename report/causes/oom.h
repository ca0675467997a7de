#pragma once

#include <string>
#include <vector>

#include "report/analysis/growth.h"
#include "report/analysis/python_source.h"
#include "report/analysis/steps.h"
#include "report/model/run.h"

namespace gpuwatch {

using Blocks = std::vector<const capture::Block*>;
Bytes Total(const Blocks& blocks);
// The bytes of `blocks` that each have a twin of their size among `others`.
Bytes Mirrored(const Blocks& blocks, const Blocks& others);

// A process at its last out-of-memory error, with what the memory causes all need to know of it.
struct Oom {
  explicit Oom(const Process& process);

  // A size as a share of the card.
  [[nodiscard]] double Share(Bytes bytes) const;
  // Whether it is at least this share of what the process held and asked for.
  [[nodiscard]] bool Matters(Bytes bytes, double share = 0.15) const;
  // Memory that the program would be better without ranks above memory of the same size that it
  // needs.
  [[nodiscard]] double WeightOfWaste(Bytes bytes) const { return 3 * Share(bytes); }
  // What this process's allocations could have taken.
  [[nodiscard]] Bytes Room() const { return memory.footprint() + card.breakdown.free; }
  // The live blocks that pass a test, oldest first.
  template <typename Test>
  [[nodiscard]] Blocks BlocksWhere(Test test) const {
    Blocks chosen;
    for (const capture::Block& block : memory.blocks) {
      if (!memory.sites[block.site].backs_tensors && test(block, phases[block.site]))
        chosen.push_back(&block);
    }
    return chosen;
  }
  [[nodiscard]] Blocks BlocksIn(Phase of) const {
    return BlocksWhere([&](const capture::Block&, Phase phase_of) { return phase_of == of; });
  }
  // The stack of the site that has most of these bytes, or else the failure's.
  [[nodiscard]] const Stack* MainStack(const Blocks& blocks) const;
  // The request, if it was made at one of these sites' lines.
  [[nodiscard]] Bytes RequestAt(const std::vector<Growth>& sites) const;

  template <typename Test>
  [[nodiscard]] std::vector<Growth> Growing(Test test) const {
    std::vector<Growth> chosen;
    std::ranges::copy_if(growth, std::back_inserter(chosen), test);
    return chosen;
  }

  const Process& process;
  const Failure& failure;
  const Memory& memory;
  const Card card;
  const Phase phase;
  const Framework framework;
  const std::vector<Phase> phases;  // by site
  const Steps steps;
  const std::vector<Growth> growth;
};

// For a data set that was moved to the GPU whole.
inline const Fix kMoveInBatches = {
    "keep the data on the CPU, and move one batch at a time to the GPU",
    "inside the loop that uses it, which costs a copy in each step"};

// "Step 212 was at least 3.1 times the usual size of 1.2 GiB.", or empty for a usual step.
std::string UnusualStep(const Oom& oom);

}  // namespace gpuwatch
