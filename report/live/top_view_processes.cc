#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "report/analysis/forecast.h"
#include "report/analysis/holders.h"
#include "report/live/top_view.h"
#include "report/prose/headline.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

constexpr char kRow[] = "%-15s %3s %9s  %-13s %8s %11s  ";
constexpr int kRowWidth = 66;
constexpr int kChartRows = 3;
constexpr int kChartMargin = 12;
constexpr int kWidestChart = 100;
constexpr size_t kMostLines = 4;
constexpr size_t kMostLabels = 3;
// After so long without an allocation, the last one says little about what the process is doing.
constexpr Millis kQuiet = 10'000;

struct Chart {
  std::vector<Bytes> peaks;  // the most that was in use in each column's seconds
  Bytes most = 0;
  Millis length = 0;
};

// A second a column at first. As the process grows older, the columns get longer.
Chart ChartOf(const RecentPeaks& peaks, Millis started, Millis now, int columns) {
  columns = std::clamp(columns, 1, kWidestChart);
  const int64_t last = now / 1000;
  const int64_t age = std::max<int64_t>(last - started / 1000 + 1, 1);
  const int64_t seconds = std::min((age + columns - 1) / columns, RecentPeaks::kSeconds / columns);
  Chart chart = {.length = seconds * columns * 1000};
  // Each column keeps its seconds as time passes, so that the chart doesn't shimmer.
  const int64_t first = (last / seconds + 1 - columns) * seconds;
  for (int i = 0; i < columns; ++i) {
    const Bytes most = peaks.Most(first + i * seconds, first + (i + 1) * seconds - 1);
    chart.most = std::max(chart.most, most);
    chart.peaks.push_back(most);
  }
  return chart;
}

std::string StepOf(const LiveLedger& ledger) {
  const Steps& steps = ledger.steps();
  const int64_t number = steps.number + steps.Since(ledger.memory());
  if (number == 0) return "-";
  // A first step may just not have reached its backward pass.
  return absl::StrCat(steps.training || steps.number == 1 ? "" : "pass ", number);
}

std::string ActivityOf(const LiveProcess& live, const LiveLedger& ledger, Millis now) {
  const Memory& memory = ledger.memory();
  const std::optional<Failure>& oom = live.process().oom;
  const Site* site = ledger.latest_site();
  if (live.suspended()) return "suspended";
  if (!site) return "-";
  if (oom && oom->ordinal == memory.ordinal && oom->tick >= site->last_tick) return "out of memory";
  if (now - memory.time > kQuiet) return "quiet " + Duration(now - memory.time);
  switch (PhaseOf(*site->stack)) {
    case Phase::kCheckpointLoad:
    case Phase::kWeights:
      return "loading";
    case Phase::kForward:
      return site->gradients == Gradients::kOff ? "no-grad pass" : "forward";
    case Phase::kBackward:
      return "backward";
    case Phase::kOptimizer:
      return "optimizer";
    case Phase::kOther:
      break;
  }
  return "other";
}

Bytes InUse(const Memory& memory) { return memory.tensors + memory.other; }

void WriteRow(const LiveProcess& live, const Gpu& gpu, Millis now, ScreenText& text) {
  const LiveLedger& ledger = live.LedgerOf(gpu.ordinal);
  const auto forecast = live.forecast();
  const bool fills = forecast && forecast->ordinal == gpu.ordinal;
  const std::string activity = ActivityOf(live, ledger, now);
  text.Line(absl::StrFormat(kRow, Name(live.process()), NumberOf(gpu), StepOf(ledger), activity,
                            Size(InUse(ledger.memory())),
                            fills ? Count(forecast->steps_left, "step") : "-"),
            fills || activity == "out of memory" ? Page::kAlarm : Page::kPlain);
  const Chart chart =
      ChartOf(ledger.peaks(), live.process().started, now, text.width() - kRowWidth);
  text.Add(text.ChartRow(chart.peaks, gpu.total, 0, 1), Page::kAdvice);
}

void WriteChart(const LiveLedger& ledger, Millis started, Millis now, ScreenText& text) {
  const Chart chart = ChartOf(ledger.peaks(), started, now, text.width() - kChartMargin);
  if (chart.most == 0) return;
  for (int row = kChartRows - 1; row >= 0; --row) {
    const std::string label = row == kChartRows - 1 ? Size(chart.most) : row == 0 ? "0" : "";
    text.Line(absl::StrFormat("%*s |", kChartMargin - 2, label), Page::kFaint);
    text.Add(text.ChartRow(chart.peaks, chart.most, row, kChartRows), Page::kAdvice);
  }
  text.Line(absl::StrFormat("%*s%-*s%s", kChartMargin, "",
                            std::max<int>(static_cast<int>(chart.peaks.size()) - 3, 0),
                            Duration(chart.length) + " ago", "now"),
            Page::kFaint);
}

void WriteLargestHolders(const Memory& memory, ScreenText& text) {
  const std::vector<HoldingLine> lines = HoldersOf(memory);
  if (!lines.empty()) text.Line("  Lines that allocated the memory:", Page::kFaint);
  for (size_t i = 0; i < std::min(lines.size(), kMostLines); ++i) {
    const HoldingLine& line = lines[i];
    std::vector<std::string> labels;
    for (const Holder& holder : line.holders) {
      if (labels.size() == kMostLabels || 20 * holder.live.bytes < line.bytes) break;
      if (std::ranges::count(labels, holder.label) == 0) labels.push_back(holder.label);
    }
    text.Line(absl::StrFormat("%10s  ", Size(line.bytes))).Add(Place(*line.stack), Page::kBold);
    text.Add("  " + absl::StrJoin(labels, ", "));
    if (line.stack->user) text.Add("  " + Excerpt(*line.stack->user), Page::kFaint);
  }
}

}  // namespace

void WriteProcessTable(const std::vector<const LiveProcess*>& processes, Millis now,
                       ScreenText& text) {
  if (processes.empty()) return;
  text.Gap().Line(
      absl::StrFormat(kRow, "process", "GPU", "step", "phase", "in use", "full in") + "over time",
      Page::kFaint);
  const bool several_jobs = processes.front()->process().run != processes.back()->process().run;
  for (size_t i = 0; i < processes.size(); ++i) {
    const Process& process = processes[i]->process();
    if (several_jobs && (i == 0 || process.run != processes[i - 1]->process().run)) {
      text.Line(processes[i]->program(), Page::kBold);
    }
    for (const Gpu& gpu : process.gpus) {
      if (gpu.used) WriteRow(*processes[i], gpu, now, text);
    }
    if (std::ranges::count(process.gpus, true, &Gpu::used) == 0) {
      text.Line(absl::StrFormat("%-15s has used no GPU so far", Name(process)));
    }
  }
}

void WriteProcessDetails(const LiveProcess& live, Millis now, ScreenText& text) {
  const Process& process = live.process();
  const std::string pid = process.rank ? absl::StrCat(", process ", process.pid) : "";
  for (const Gpu& gpu : process.gpus) {
    if (!gpu.used) continue;
    const LiveLedger& ledger = live.LedgerOf(gpu.ordinal);
    text.Gap().Line(absl::StrCat(live.program(), ", ", Name(process), pid, ", on ", Name(gpu)),
                    Page::kBold);
    if (!process.fault.empty()) {
      text.Wrap("Recording has stopped, so these figures are old: " + process.fault, 2,
                Page::kAlarm);
    }
    if (process.oom && process.oom->ordinal == gpu.ordinal) {
      text.Wrap(absl::StrCat(Duration(now - process.oom->time), " ago: ", OomHeadline(process)), 2,
                Page::kAlarm);
      text.Line("  gpuwatch report " + ShellWord(process.capture.parent_path().string()),
                Page::kAdvice);
    }
    if (const auto forecast = live.forecast(); forecast && forecast->ordinal == gpu.ordinal) {
      text.Wrap(Describe(*forecast) + ".", 2, Page::kAlarm);
    }
    if (const Spill& spill = ledger.memory().spill; spill.peak > 0) {
      text.Wrap(absl::StrCat(Size(spill.bytes), " has spilled to host memory. The most was ",
                             Size(spill.peak), ", and the run's limit is ", Size(spill.limit), "."),
                2, Page::kAlarm);
    }
    WriteChart(ledger, process.started, now, text);
    WriteLargestHolders(ledger.memory(), text);
    if (const Site* site = ledger.latest_site()) {
      text.Line(absl::StrCat("  The latest allocation was at ", Place(*site->stack), "."),
                Page::kFaint);
    }
  }
}

}  // namespace gpuwatch
