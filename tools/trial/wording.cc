#include "tools/trial/wording.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "report/prose/words.h"
#include "tools/trial/verdict.h"

namespace gpuwatch::trial {

using absl::StrCat;

std::string Places(std::vector<std::string> places) {
  constexpr size_t kMost = 3;
  if (places.size() > kMost) {
    places[kMost] = Count(std::ssize(places) - int64_t{kMost}, "other line");
    places.resize(kMost + 1);
  }
  return List(places);
}

std::vector<std::string> CaveatsOf(const Measurement& run, const std::string& said,
                                   bool explains_sizes) {
  std::vector<std::string> lines;
  if (run.ending == Ending::kTimeUp) {
    lines.push_back(StrCat(run.trained ? "" : "It had done no training when it was stopped. ",
                           "What comes later may need more: --to-end runs all of it."));
  } else if (run.seen.skipped_steps > 0 && run.ReachedItsEnd() && WhyUnreliable(run).empty()) {
    lines.push_back(StrCat("It ran to its end, without ", Count(run.seen.skipped_steps, "step"),
                           " that repeated earlier ones. --to-end runs them all."));
  }
  for (const std::string& doubt : run.seen.doubts) {
    if (doubt != said) lines.push_back(StrCat("It may need more, because ", doubt, "."));
  }
  if (!run.seen.largest_sizes.empty() && explains_sizes) {
    lines.push_back(StrCat("The figure has the largest size that ", Places(run.seen.largest_sizes),
                           " could give. With real values it may be smaller."));
  }
  if (!run.seen.even_sizes.empty()) {
    lines.push_back(
        StrCat("The choices at ", Places(run.seen.even_sizes),
               " were made up, and shared out evenly, so that every expert gets tokens. "
               "Uneven ones can need somewhat more."));
  }
  if (run.seen.empty_loader && !run.RanNoStep()) {
    lines.push_back(
        StrCat("The loader at ", run.seen.empty_loader->place, " had no batch to give."));
  }
  if (!run.refused.empty()) {
    lines.push_back(
        "A trial must not change a server or send out made-up results, so gpuwatch refused to "
        "connect to " +
        run.refused + ". If it only needed to fetch something, try --download.");
  }
  lines.insert(lines.end(), run.seen.caveats.begin(), run.seen.caveats.end());
  return lines;
}

void WriteParts(const GpuNeed& need, Page& page) {
  constexpr size_t kMostParts = 7;
  const auto row = [&](Bytes bytes, const std::string& label) {
    page.Line(absl::StrFormat("%10s  %s", Size(bytes), label));
  };
  Bytes rest = 0;
  for (size_t i = 0; i < need.parts.size(); ++i) {
    const Share& part = need.parts[i];
    if (i < kMostParts && part.bytes >= need.needs() / 200) {
      row(part.bytes, part.label);
    } else {
      rest += part.bytes;
    }
  }
  if (rest > 0) row(rest, "everything else");
  if (need.reserved > 0) {
    page.Line(StrCat("With its cache, PyTorch reserved up to ", Size(need.reserved), "."));
  }
}

}  // namespace gpuwatch::trial
