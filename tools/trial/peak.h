// What a census during a trial showed: which memory the program wasn't using, and why it is there.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "report/formats/page.h"
#include "report/model/run.h"
#include "tools/trial/lifetimes.h"

namespace gpuwatch::trial {

// What one variable holds of the dead or the idle memory.
struct Unread {
  std::string owner;  // as the user would type it, or empty if it has no name
  Lifetime::State state = Lifetime::kDead;
  Bytes bytes = 0;
  std::string last_read;  // a place, or empty if nothing ever read it
  std::string made_at;
};

struct Peak {
  Bytes in_use = 0;  // at the census
  Ordinal ordinal = Ordinal::kNone;
  Bytes shortfall = 0;
  bool has_lifetimes = false;
  Bytes dead = 0;
  Bytes idle = 0;
  std::vector<Unread> unread;      // largest first
  std::shared_ptr<const Run> run;  // with the findings
};

// `run` was read with ReadOptions::at_answer. `room` is what the program can have for its
// allocations on the card that was asked about, and `shortfall` how much more its peak needs.
// Nothing if no census was taken.
std::optional<Peak> StudyPeak(Run run, const ProcessReads& reads, std::optional<Bytes> room,
                              Bytes shortfall);

// `true_peak` is what was in use at the run's peak, which the census may have come before.
inline bool IsAtPeak(const Peak& peak, Bytes true_peak) {
  return peak.in_use >= true_peak / 100 * 95;
}
void WritePeak(const Peak& peak, Bytes true_peak, Page& page);

}  // namespace gpuwatch::trial
