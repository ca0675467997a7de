#pragma once

#include <optional>
#include <set>
#include <string>

#include "report/model/finding.h"

namespace gpuwatch::fix {

// What the judge has shown of two drafts.
struct Evidence {
  enum Method { kNothing, kFingerprints, kCounts, kValues };

  Effect effect = Effect::kUnchecked;
  Method method = kNothing;
  std::string sentence;  // what was compared and what came of it, or why nothing could be
  std::optional<double> difference;  // for kValues, as a share of the baseline's length
  std::set<std::string> differing;   // the places that other fingerprints reached
  bool on_gpu = false;  // for kValues: this machine's GPU computed them, and not its CPU
};

}  // namespace gpuwatch::fix
