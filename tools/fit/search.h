// Chooses the numbers to try for {}. The weights and the optimizer take a fixed amount of memory.
// The rest grows in proportion to a batch's size, or with the square of a sequence's length. So the
// search fits a line or a parabola to its runs, and tries the number at which that reaches the
// limit.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "interpose/capture/layout.h"

namespace gpuwatch::fit {

inline constexpr size_t kMostRuns = 6;

struct Attempt {
  int64_t value = 0;
  bool real_size = true;  // or else on a card that never runs out, to learn what it needs
};

struct Probe {
  // kNoStep means that the batch is larger than the dataset. `attempt.value` is then the smallest
  // number for which that is so.
  enum Outcome { kMeasured, kOutOfMemory, kFailed, kNoStep };
  Attempt attempt;
  Outcome outcome = kMeasured;
  Bytes needs = 0;        // for kMeasured
  Bytes forward = 0;      // roughly, the part of that which grows with the number
  bool is_tight = false;  // it ran on the card, but with too little to spare
};

// Gives the next run in the search for the largest number that needs no more than `limit`, or
// nothing once the search is over.
std::optional<Attempt> NextAttempt(std::span<const Probe> probes, Bytes limit);

// The probe with the largest number that needed no more than `limit` at the card's real size, or
// null.
const Probe* Largest(std::span<const Probe> probes, Bytes limit);

// The smallest number above that one which was tight, or else 0.
int64_t NextTight(std::span<const Probe> probes, Bytes limit);

// Whether the probes show that the next number up would need more than `limit`.
bool IsSettled(std::span<const Probe> probes, Bytes limit);

}  // namespace gpuwatch::fit
