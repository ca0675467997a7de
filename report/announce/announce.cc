#include "report/announce/announce.h"

#include "report/formats/text.h"
#include "report/prose/headline.h"

namespace gpuwatch {
namespace {

bool ReportIfNews(const Run& run, int pid, Printed& printed, Page& page) {
  if (!printed.IsNews(IdentityOfOom(run), pid)) return false;
  WriteReport(run, page.Line());
  for (const Finding& finding : run.findings) printed.IsNews(Identity(finding), pid);
  return true;
}

// A program that did real work after its last OOM died of something else.
bool WentOn(const Process& process) {
  constexpr int64_t kCleanUp = 20;
  // JAX raises its error only when the result is read. Until then it goes on compiling, and making
  // the small arrays that index and sum that result.
  const bool raises_late = process.oom->client == Client::kJax;
  const auto allocations = [&](const View& view) {
    int64_t count = 0;
    for (const Memory& memory : view.ledgers) {
      for (const Site& site : memory.sites) {
        const bool is_work = site.layer == Layer::kTensor && site.peak_bytes >= kMiB;
        count += is_work || !raises_late ? site.allocated.count : 0;
      }
    }
    return count;
  };
  return allocations(*process.latest) - allocations(*process.at_oom) > kCleanUp;
}

}  // namespace

void AnnounceWarnings(const Run& run, bool with_hindsight, int pid, Printed& printed, Page& page) {
  for (const Finding& finding : run.findings) {
    if (!finding.explains_oom && (with_hindsight || !finding.needs_hindsight) &&
        printed.IsNews(Identity(finding), pid)) {
      WriteWarning(run, finding, page.Line());
    }
  }
}

void AnnounceOom(const Run& run, int pid, Printed& printed, Page& page) {
  const Process* failed = run.FirstToFail();
  if (!failed) return;
  // A search for the batch size means to fail, for whatever reason.
  const bool searching = failed->oom->stack->Has(Tag::kSearchesBatchSize);
  if ((searching && !printed.IsNews("search", pid)) || !ReportIfNews(run, pid, printed, page))
    WriteRepeat(run, page.Line());
}

void AnnounceEnd(const Run& run, bool failed, int pid, Printed& printed, Page& page) {
  if (run.processes.empty()) return;
  const Process& lead = Lead(run);
  // A failure that the program recovered from was reported as it happened, if it was worth it.
  const bool unreported = lead.oom && (failed || lead.oom->unrecovered);
  if (unreported && ReportIfNews(run, pid, printed, page) && failed) return;
  AnnounceWarnings(run, /*with_hindsight=*/true, pid, printed, page);
  if (lead.oom && failed && !WentOn(lead)) {
    if (run.processes.size() > 1) WriteProcesses(run, page);
    if (pid == 0 || printed.IsNews("verdict " + IdentityOfOom(run), pid))
      WriteVerdict(run, page.Line());
  } else if (!lead.latest->cards.empty()) {
    run.processes.size() > 1 ? WriteJobLine(run, page.Gap()) : WriteExitLine(run, lead, page.Gap());
    if (lead.spill && !lead.oom) WriteSpillCause(run, page);
  }
}

}  // namespace gpuwatch
