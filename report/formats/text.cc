#include "report/formats/text.h"

#include <ctime>

#include "absl/strings/str_cat.h"
#include "interpose/base/clock.h"
#include "report/analysis/forecast.h"
#include "report/formats/text_parts.h"
#include "report/model/card_models.h"
#include "report/prose/caveats.h"
#include "report/prose/headline.h"
#include "report/prose/spilling.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

std::string Prefix(const Run& run, const Process& process) {
  return run.processes.size() > 1 || process.rank ? "gpuwatch: " + Name(process) + ": "
                                                  : "gpuwatch: ";
}

std::string Simulated(const Process& process) { return process.simulation ? " (simulated)" : ""; }

std::string Date(Millis time) {
  const time_t seconds = time / 1000;
  tm parts = {};
  char text[64] = "";
  if (localtime_r(&seconds, &parts)) strftime(text, sizeof(text), "on %F at %R", &parts);
  return text;
}

std::string ReportCommand(const Run& run) {
  return run.is_latest ? "gpuwatch report" : "gpuwatch report " + ShellWord(run.path.string());
}

const Finding* CauseOf(const Run& run) {
  return !run.findings.empty() && run.findings[0].explains_oom ? &run.findings[0] : nullptr;
}

const char* Label(const Finding& finding, bool first) {
  if (finding.explains_oom && first) return finding.likely ? "Likely cause: " : "Cause: ";
  if (finding.explains_oom) return finding.likely ? "Perhaps also: " : "Also: ";
  return finding.likely ? "Likely: " : "Warning: ";
}

void WriteNoCause(const Process& process, Page& page) {
  page.Add("Cause: ", Page::kBold)
      .Line("none that gpuwatch knows fits. The request that failed was at");
  WritePlace(*process.oom->stack, /*with_library=*/true, page);
}

// The simulated GPUs of a process, as --gpu takes them.
std::string CardOption(const Process& process) {
  if (!process.simulation || process.gpus.empty()) return "";
  const Gpu& gpu = process.gpus[0];
  const CardModel* model = gpu.parent_uuid.empty() ? FindCard(gpu.name) : nullptr;
  const std::string size = gpu.total % kGiB == 0 ? absl::StrCat(gpu.total / kGiB, "GiB")
                                                 : absl::StrCat(gpu.total / kMiB, "MiB");
  return absl::StrCat(" --gpu ",
                      process.gpus.size() > 1 ? absl::StrCat(process.gpus.size(), "x") : "",
                      model ? std::string(model->name) : size);
}

void WriteWayToFix(const Process& process, Page& page) {
  // What was typed into a notebook or at a prompt can't be run again by a command.
  const Failure& failure = process.oom ? *process.oom : *process.spill;
  const bool is_typed = failure.stack->Find([](const Frame& frame) {
    return frame.Has(Tag::kNotebook) ||
           (frame.code == Code::kUser && frame.file.starts_with('<') && frame.file != "<string>");
  });
  if (is_typed) return;
  page.Add("To find a fix and test it: ")
      .Line(absl::StrCat("gpuwatch fix", CardOption(process), " YOUR-COMMAND"), Page::kAdvice);
  if (!process.oom || !MightSpill(process)) return;
  page.Add("To go on in host memory, unchanged but more slowly: ")
      .Line("gpuwatch run --spill YOUR-COMMAND", Page::kAdvice);
}

void WriteBriefCause(const Finding& cause, Page& page) {
  page.Add(Label(cause, /*first=*/true), Page::kBold).Line(cause.summary);
  WritePlaces(cause, /*with_library=*/false, page);
  WriteFixes(cause, 1, page);
}

void WriteHeadline(const Run& run, const Process& process, Page& page) {
  const bool several =
      std::ranges::count_if(run.processes, [](const Process& p) { return p.oom.has_value(); }) > 1;
  const std::string prefix =
      several ? "gpuwatch: " + Name(process) + " failed first: " : Prefix(run, process);
  page.Line(prefix + OomHeadline(process) + Simulated(process), Page::kAlarm);
}

}  // namespace

void WriteReport(const Run& run, Page& page) {
  const Process& lead = Lead(run);
  if (lead.oom) {
    WriteHeadline(run, lead, page);
    const Bytes shortfall = Shortfall(lead);
    page.Line(
        absl::StrCat("  at ", Place(*lead.oom->stack),
                     shortfall > 0 ? ", which was at least " + Size(shortfall) + " short" : ""));
    if (const std::string request = DescribeRequest(lead); !request.empty()) page.Wrap(request, 2);
    const Card* card = lead.at_oom->CardOf(lead.oom->ordinal);
    if (card && lead.oom->request == Request::kTensor && lead.oom->client == Client::kPyTorch &&
        lead.oom->driver_refused && lead.oom->requested <= card->breakdown.free &&
        card->breakdown.free < lead.oom->requested + 20 * kMiB) {
      page.Line(
          "  That much was free, but PyTorch takes memory in pieces of up to 20 MiB more than it "
          "needs.",
          Page::kFaint);
    }
    if (lead.Has(capture::kUnreadError)) {
      page.Wrap(
          "JAX raises the error only when the result is read, so its own traceback may show a "
          "later line.",
          2);
    }
    if (const std::string why = WhyNotSpilled(lead); !why.empty()) page.Wrap(why, 2);
    if (!CauseOf(run)) WriteNoCause(lead, page.Gap());
  } else {
    WriteExitLine(run, lead, page);
  }
  for (const Finding& finding : run.findings) {
    WriteFinding(run, finding, Label(finding, &finding == run.findings.data()), page.Gap());
  }
  if (run.processes.size() > 1) {
    WriteProcesses(run, page);
    page.Gap().Line("What follows is " + Name(lead) + "'s.");
  }
  const View& view = *lead.shown;
  if (view.moment != Moment::kOom && !view.cards.empty()) page.Gap().Line(MomentOf(lead));
  for (const Card& card : view.cards) WriteCard(card, view.MemoryOf(card.gpu.ordinal), page);
  for (const Memory& memory : view.ledgers) {
    // A data loader's few pinned buffers are nothing to do with a full GPU.
    const bool trifle = memory.ordinal == Ordinal::kNone && memory.other < 64 * kMiB;
    WriteOwners(memory, view, page);
    if (!trifle) WriteHolders(memory, view, page);
  }
  WriteStory(lead, page);
  page.Gap();
  for (const std::string& caveat : CaveatsOf(lead)) page.Wrap(caveat, 0);
  // So that an old run isn't taken for the one that was just made.
  if (run.is_latest) {
    page.Line("This is your latest run that used CUDA. It began " + Date(lead.started) + ".");
  } else if (lead.state != ProcessState::kRunning && Now() - lead.started > 60'000) {
    page.Line("The run began " + Date(lead.started) + ".");
  }
  for (const std::string& why : run.damaged) page.Line("Skipped " + why);
  page.Line("More: " + ReportCommand(run) + " --format html", Page::kFaint);
  if (lead.oom || lead.spill) WriteWayToFix(lead, page);
}

void WriteVerdict(const Run& run, Page& page) {
  const Process& lead = Lead(run);
  WriteHeadline(run, lead, page);
  if (const std::string why = WhyNotSpilled(lead); !why.empty()) page.Wrap(why, 2);
  if (const Finding* cause = CauseOf(run)) {
    WriteBriefCause(*cause, page);
  } else {
    WriteNoCause(lead, page);
  }
  page.Line("The whole report is above. To see it again: " + ReportCommand(run), Page::kFaint);
  WriteWayToFix(lead, page);
}

void WriteSpillCause(const Run& run, Page& page) {
  if (const Finding* cause = CauseOf(run)) WriteBriefCause(*cause, page);
  page.Line("To see what holds the memory: " + ReportCommand(run), Page::kFaint);
  WriteWayToFix(Lead(run), page);
}

void WriteRepeat(const Run& run, Page& page) {
  const Process& lead = Lead(run);
  const Finding* cause = CauseOf(run);
  page.Line(absl::StrCat(Prefix(run, lead), "out of memory again at ", Place(*lead.oom->stack),
                         ", ", cause ? "cause: " + IdOf(cause->cause) : "with no known cause",
                         Simulated(lead)));
}

void WriteWarning(const Run& run, const Finding& finding, Page& page) {
  const Process& process = *finding.processes.front();
  const std::string prefix = run.processes.size() > 1 ? "gpuwatch: " : Prefix(run, process);
  WriteFinding(run, finding, prefix + (finding.likely ? "likely: " : ""), page);
  if (process.simulation) page.Line("This ran on a simulated GPU.", Page::kFaint);
}

void WriteJobLine(const Run& run, Page& page) {
  WriteExitLine(run, Lead(run), page);
  if (const std::string spilled = SpillOfJob(run); !spilled.empty()) page.Wrap(spilled, 0);
  WriteProcesses(run, page);
}

void WriteExitLine(const Run& run, const Process& process, Page& page) {
  std::string line = Prefix(run, process) + UsageHeadline(process);
  if (const auto ooms = static_cast<int64_t>(process.OomCount()); ooms > 0) {
    const bool recovered = process.state == ProcessState::kExited && process.exit_status == 0 &&
                           !process.Has(capture::kUnreadError);
    absl::StrAppend(&line, recovered ? "; recovered from " : "; went on after ",
                    Count(ooms, "out-of-memory error"));
  }
  for (const OpaquePool& pool : OpaquePools(process)) {
    absl::StrAppend(&line, "; ", pool.name, "'s pool held up to ", Size(pool.peak));
  }
  if (const auto forecast = process.forecast) line += "; " + Describe(*forecast);
  if (process.Has(capture::kUnknownPython))
    absl::StrAppend(&line, "; Python ", process.python_version,
                    " is unknown, so frames are native only");
  if (process.Has(capture::kUnknownJax))
    line += "; this release of JAX is unknown, so an error inside its pool gets no report";
  if (process.simulation && process.simulation->zero_reads > 0) {
    line += "; simulated, and read zeros for results, so sizes may differ on hardware";
  } else if (process.simulation) {
    line += "; simulated";
  }
  page.Line(line);
  for (const std::string& summary : SpillSummary(process)) page.Wrap(summary, 0);
}

}  // namespace gpuwatch
