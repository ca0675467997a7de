// The changes that are worth trying next.
#pragma once

#include "tools/fix/situation.h"

namespace gpuwatch::fix {

// A report's advice, and what that advice would be for every large part of the true peak.
std::vector<Advice> AdviceFor(const Situation& situation);

// Without the edits, which only a draft can place.
Change ChangeOf(const Advice& fix);

// The least harmful first.
std::vector<Change> CandidatesFor(const Situation& situation);
// A change's rank. Each effect has several, and equal changes keep the order in which they were
// made.
inline constexpr int kRanksOfEffect = 4;
int HarmOf(const Change& change);

}  // namespace gpuwatch::fix
