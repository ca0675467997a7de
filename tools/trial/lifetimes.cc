#include "tools/trial/lifetimes.h"

namespace gpuwatch::trial {
namespace {

int64_t LastUse(const BlockReads& block) { return std::max(block.made, block.before); }

// Gives the number of operators that counts as a long wait between two reads of a block. Some
// waiting is normal: a weight waits for the next step, and an activation for the backward pass. So
// a long wait is several times the median.
int64_t LongWait(const ProcessReads& reads) {
  constexpr int64_t kShortest = 50;
  constexpr int64_t kTimesTheUsual = 4;
  std::vector<int64_t> waits;
  for (const BlockReads& block : reads.blocks) {
    if (block.after > 0) waits.push_back(block.after - LastUse(block));
  }
  if (waits.empty()) return kShortest;
  const auto middle = waits.begin() + (std::ssize(waits) - 1) / 2;
  std::ranges::nth_element(waits, middle);
  return std::max(kShortest, kTimesTheUsual * *middle);
}

}  // namespace

std::map<uint64_t, BlockLife> LivesOf(const ProcessReads& reads) {
  const int64_t long_wait = LongWait(reads);
  std::map<uint64_t, BlockLife> lives;
  for (const BlockReads& block : reads.blocks) {
    Lifetime::State state = Lifetime::kInUse;
    if (LastUse(block) < reads.time) {
      // An idle block must also wait for half of the run. Otherwise one that is read once in each
      // long step would count as idle.
      const int64_t wait = block.after - LastUse(block);
      if (block.after == 0) state = Lifetime::kDead;
      if (wait >= long_wait && 2 * wait >= reads.end) state = Lifetime::kIdle;
    }
    lives[block.address] = {&block, state, reads.time - LastUse(block) >= long_wait};
  }
  return lives;
}

}  // namespace gpuwatch::trial
