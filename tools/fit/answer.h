// What `gpuwatch fit` found, and the two ways to show it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/formats/page.h"
#include "tools/fit/search.h"
#include "tools/trial/spilling.h"
#include "tools/trial/wording.h"

namespace gpuwatch::fit {

using trial::Ending;
using trial::Fits;
using trial::GpuNeed;
using trial::Measurement;
using trial::Target;

struct CardVerdict {
  const CardModel* card;
  Fits fits;
};

struct Answer {
  std::optional<Target> target;
  Fits fits = Fits::kUnknown;
  std::string reason;  // for kUnknown and kSoFar, as a clause
  // The run that came furthest. For a search, it is of `value`.
  Measurement measurement;
  std::optional<Measurement> ran_out;  // on the target, if it did
  // What it needed on the target, if it ran out only with made-up sizes at their largest.
  std::optional<Bytes> needs_with_small_sizes;
  std::optional<trial::Peak> peak;
  std::optional<trial::Spilling> spilling;
  Command command;
  std::vector<CardVerdict> cards;
  int runs = 0;
  std::vector<trial::Crash> crashes;

  std::vector<Probe> probes;  // empty unless the command has a {}
  int64_t value = 0;
  std::optional<int64_t> largest;
  bool settled = false;  // no larger number would get a yes

  // Whether `measurement` has a figure for the program, and didn't stop at an error.
  [[nodiscard]] bool IsWhole() const {
    return WhyUnreliable(measurement).empty() && measurement.ending != Ending::kOutOfMemory;
  }
  // Whether enough of the peak is dead or idle to be worth a run with a census.
  [[nodiscard]] bool HasMuchUnread() const;
  // The steps that its growth takes until the target's fullest GPU, or else the largest named card,
  // is full.
  [[nodiscard]] int64_t StepsLeft() const;
};

// The verdict for one GPU of the answer's target.
Fits JudgeGpu(const Answer& answer, const GpuNeed& need);

// The verdict with its reasons, and then what further runs may add: the census and other cards.
void WriteText(const Answer& answer, Page& page);
void WriteRest(const Answer& answer, Page& page);
std::string Json(const Answer& answer);

}  // namespace gpuwatch::fit
