#include <regex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "report/prose/words.h"
#include "tools/fit/sentences.h"

namespace gpuwatch::fit {
namespace {

using absl::StrCat;

void WriteGpus(const Answer& answer, Page& page) {
  page.Gap().Line("Each GPU", Page::kBold);
  for (const GpuNeed& need : answer.measurement.gpus) {
    const std::string ranks =
        need.ranks.empty()
            ? ""
            : StrCat(need.ranks.size() > 1 ? ", ranks " : ", rank ", Ranges(need.ranks));
    page.Add(absl::StrFormat("%10s  GPU %d%s", Size(need.needs()), need.gpu, ranks));
    if (answer.target) page.Add(": ").Add(NameOf(JudgeGpu(answer, need)));
    page.Line();
  }
}

void WriteCards(const Answer& answer, Page& page) {
  const Measurement& run = answer.measurement;
  if (!answer.IsWhole() || run.sized_to_card) return;
  page.Line().Line(answer.probes.empty() ? "Which cards hold it"
                                         : StrCat("Which cards hold it with ", answer.value),
                   Page::kBold);
  const std::string times = run.gpus.size() > 1 ? StrCat(run.gpus.size(), " x ") : "";
  for (const Fits fits : {Fits::kYes, Fits::kTight, Fits::kSoFar, Fits::kNo, Fits::kUnknown}) {
    std::vector<std::string> names;
    for (const CardVerdict& verdict : answer.cards) {
      if (verdict.fits == fits) names.push_back(times + std::string(verdict.card->name));
    }
    if (names.empty()) continue;
    const bool can_ask = fits == Fits::kUnknown && !run.growth;
    const bool may_fail = fits == Fits::kTight && (names.size() > 1 || answer.fits != fits);
    const char* more = can_ask    ? "; ask about each with --gpu"
                       : may_fail ? "; a card that wasn't tried may run out, so ask with --gpu"
                                  : "";
    page.Add(absl::StrFormat("%10s  ", std::string(NameOf(fits))))
        .Wrap(absl::StrJoin(names, ", ") + more, 12);
  }
}

bool NumbersAStep(const std::vector<Finding>& findings) {
  const std::regex step("[Ss]tep [0-9]");
  return std::ranges::any_of(findings, [&](const Finding& finding) {
    return std::regex_search(absl::StrJoin(finding.evidence, " "), step);
  });
}

void WriteOutput(const std::string& title, const std::vector<std::string>& lines, Page& page) {
  if (lines.empty()) return;
  page.Gap().Line(title + " (--show-output shows all of it)", Page::kBold);
  for (const std::string& line : lines) page.Add("  ").Line(line);
}

}  // namespace

void WriteText(const Answer& answer, Page& page) {
  const Measurement& run = answer.measurement;
  page.Line(Headline(answer), answer.fits <= Fits::kTight ? Page::kBold : Page::kAlarm);
  for (const std::string& line : Explanations(answer)) page.Wrap(line, 0);
  if (run.ending == Ending::kFailed) {
    WriteOutput("The end of its output", run.last_lines, page);
  } else if (!answer.crashes.empty()) {
    const trial::Crash& crash = answer.crashes.back();
    WriteOutput(StrCat("Run ", crash.run, " failed. The end of its output"), crash.last_lines,
                page);
  }
  if (!run.gpus.empty()) {
    const std::string whose = run.gpus.size() > 1 ? StrCat(" on GPU ", run.Fullest().gpu) : "";
    page.Gap().Line(StrCat(answer.IsWhole() ? "At its peak" : "At its peak until then", whose),
                    Page::kBold);
    WriteParts(run.Fullest(), page);
  }
  if (run.paged > 0) {
    page.Wrap(StrCat("Apart from that, it has ", Size(run.paged),
                     " of paged memory, such as a paged optimizer's state. That moves to the host "
                     "when the GPU is full, which is slower."),
              0);
  }
  if (run.gpus.size() > 1) WriteGpus(answer, page);
  const auto caveats = Caveats(answer);
  if (!caveats.empty()) page.Gap();
  for (const std::string& caveat : caveats) page.Wrap(caveat, 0);
}

void WriteRest(const Answer& answer, Page& page) {
  const Measurement& run = answer.measurement;
  if (answer.peak) {
    WritePeak(*answer.peak, run.Fullest().in_use - run.seen.skipped_growth, page);
    if (run.seen.skipped_steps > 0 && NumbersAStep(answer.peak->run->findings)) {
      page.Gap().Line("A step's number here counts only the steps that weren't skipped.");
    }
  } else if (answer.probes.empty() && answer.HasMuchUnread()) {
    page.Line().Wrap(
        StrCat("About ", Size(run.UnreadBytes()),
               " of the peak isn't read again soon, or ever. There was no time to find "
               "its variables: to allow more, set GPUWATCH_FIT_SECONDS=300."),
        0);
  }
  if (answer.spilling) WriteSpilling(*answer.spilling, answer.command, page);
  WriteCards(answer, page);
}

}  // namespace gpuwatch::fit
