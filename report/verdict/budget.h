// The verdicts of `run --max-memory` and `diff --max-growth`.
#pragma once

#include "report/formats/diff.h"
#include "report/verdict/check.h"
#include "report/verdict/gpu_peaks.h"
#include "report/verdict/limits.h"

namespace gpuwatch {

// How far a simulated run's peak rests on results that were made up.
struct MadeUp {
  std::vector<std::string> doubts;         // clauses on what the run didn't show
  std::vector<std::string> largest_sizes;  // the places of sizes that were taken at their largest
  Bytes peak_before = 0;                   // the first of those
};

// Writes the verdict, under the lines that took the memory if it was too much. Returns the exit
// status.
int JudgeMemory(const Check& check, const Run& run, Bytes limit, const EndTimes& ends,
                const MadeUp& made_up, Page& page);

// Compares the highest peak of each run, then the second highest, and so on, since a job may get
// other GPUs each time. Gives the pair that is furthest over the limit, or nearest to it.
PeakChange JudgeGrowth(const Run& before, const Run& after, std::optional<GrowthLimit> limit);

}  // namespace gpuwatch
