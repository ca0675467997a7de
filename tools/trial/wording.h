// What `fit` and `fix` both say of a trial.
#pragma once

#include "report/formats/page.h"
#include "tools/trial/measurement.h"

namespace gpuwatch::trial {

// Such as "train.py:3, train.py:9 and 2 other lines".
std::string Places(std::vector<std::string> places);
// Sentences on what the trial assumed or didn't show, but for the doubt that has been `said`.
std::vector<std::string> CaveatsOf(const Measurement& run, const std::string& said,
                                   bool explains_sizes = true);
void WriteParts(const GpuNeed& need, Page& page);

}  // namespace gpuwatch::trial
