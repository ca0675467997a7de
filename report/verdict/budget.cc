#include "report/verdict/budget.h"

#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "interpose/capture/places.h"
#include "report/formats/text_parts.h"
#include "report/prose/caveats.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

constexpr size_t kMostProcesses = 3;

// Processes may each have a number of their own for one GPU.
std::string NameOf(const GpuPeak& peak) {
  const Gpu& gpu = *peak.holders[0].gpu;
  return peak.holders.size() > 1 && gpu.smi_index
             ? absl::StrCat("nvidia-smi's GPU ", static_cast<int>(*gpu.smi_index))
             : Name(gpu);
}

// With the excess, since two sizes that differ may be rounded to the same.
std::string Excess(Bytes bytes, Bytes limit) {
  return absl::StrCat(", which is ", Size(bytes - limit), " over the limit of ", Size(limit));
}

void WriteLinesBehind(const GpuPeak& peak, bool name_processes, Page& page) {
  for (const auto& [process, gpu, bytes] :
       std::span(peak.holders).first(std::min(peak.holders.size(), kMostProcesses))) {
    const Memory& memory = process->at_peak->MemoryOf(gpu->ordinal);
    page.Gap().Line(peak.holders.size() > 1
                        ? absl::StrCat(Size(bytes), " of the peak was ", Name(*process),
                                       "'s. Lines that allocated the memory, at its own peak")
                        : absl::StrCat("Lines that allocated the memory on ", Name(*gpu), ", at ",
                                       name_processes ? Name(*process) + "'s" : "the", " peak"),
                    Page::kBold);
    WriteLines(memory, page);
    if (const Bytes idle = PeakOf(*process, gpu->ordinal) - memory.tensors - memory.other;
        20 * idle > bytes) {
      page.Line(absl::StrFormat("  %9s  %s, which is taken from the GPU but idle", Size(idle),
                                memory.peak_tensors > 0 ? "PyTorch's cache" : "pool memory"));
    }
    for (const OpaquePool& pool : OpaquePools(*process)) {
      page.Wrap(absl::StrCat("All of ", pool.name, "'s pool counts, whether it is used or not."),
                2);
      if (pool.setting) page.Wrap(absl::StrCat("To count only what is used: ", pool.setting), 2);
    }
  }
  if (peak.holders.size() > kMostProcesses) {
    page.Gap().Line(
        Count(std::ssize(peak.holders) - kMostProcesses, "other process", "other processes") +
        " held the rest.");
  }
}

constexpr char kUnknownOverlap[] =
    "it isn't known whether processes that shared a GPU held their memory at the same time";

std::string WhyPeaksProveNothing(const Check& check, const Run& run,
                                 const std::vector<GpuPeak>& peaks, Bytes limit) {
  if (peaks.empty() && !check.simulated && !MachineHasGpu()) {
    return "this machine has no GPU, so any program would pass; add --simulate 16GiB";
  }
  if (std::string why = WhyRunIsNoEvidence(check, run); !why.empty()) return why;
  for (const GpuPeak& peak : peaks) {
    if (peak.at_most <= limit) continue;
    return absl::StrCat("the peak was between ", Size(peak.bytes), " and ", Size(peak.at_most),
                        "; ", kUnknownOverlap);
  }
  return "";
}

// Why a run's peak may be lower than that of its whole work. Empty if nothing suggests that it is.
std::string WhyCutShort(const Run& run) {
  if (!run.damaged.empty()) return "has a damaged capture";
  for (const Process& process : run.processes) {
    if (!process.fault.empty()) return "was not recorded to its end";
    if (process.state == ProcessState::kRunning) return "is still going";
    // One that caught the error has left out some work, or done it in a smaller way.
    if (process.oom) return "ran out of memory";
    if (const int status =
            process.exit_status != 0 ? process.exit_status : process.command_status) {
      return absl::StrCat("failed, with status ", status);
    }
    if (process.state != ProcessState::kExited && !process.Has(capture::kLeftAtOnce) &&
        std::ranges::any_of(process.gpus, &Gpu::used)) {
      return "had a process that was killed or crashed";
    }
  }
  return "";
}

}  // namespace

int JudgeMemory(const Check& check, const Run& run, Bytes limit, const EndTimes& ends,
                const MadeUp& made_up, Page& page) {
  const std::vector<GpuPeak> peaks = PeaksOf(run, ends);
  const char* where = check.simulated ? " (simulated GPU)" : "";
  const auto peaked = [&](const GpuPeak& peak) {
    const auto count = std::ssize(peak.holders);
    return absl::StrCat(NameOf(peak), " peaked at ", Size(peak.bytes),
                        count > 1 ? " in " + Count(count, "process", "processes") : "");
  };
  const auto over = std::ranges::count_if(peaks, [&](auto& peak) { return peak.bytes > limit; });
  if (over > 0) {
    WriteLinesBehind(peaks[0], /*name_processes=*/run.processes.size() > 1, page);
    if (!made_up.largest_sizes.empty() && made_up.peak_before <= limit) {
      return ProvedNothing(
          check, "--max-memory",
          absl::StrCat(peaked(peaks[0]), Excess(peaks[0].bytes, limit), ", but a size at ",
                       made_up.largest_sizes.front(),
                       " depends on made-up results, and was taken at its largest"),
          page.Gap());
    }
    page.Gap().Line(
        absl::StrCat("gpuwatch: --max-memory failed: ", peaked(peaks[0]),
                     Excess(peaks[0].bytes, limit),
                     over > 1 ? "; " + Count(over - 1, "other GPU") + " went over too" : "", where),
        Page::kAlarm);
    return check.ended.status == 0 ? capture::kViolationStatus : check.ended.status;
  }
  if (const std::string why = WhyPeaksProveNothing(check, run, peaks, limit); !why.empty()) {
    return ProvedNothing(check, "--max-memory", why, page);
  }
  if (!made_up.doubts.empty() && !peaks.empty()) {
    return ProvedNothing(check, "--max-memory",
                         absl::StrCat(peaked(peaks[0]), ", but a real card may need more, because ",
                                      made_up.doubts.front()),
                         page);
  }
  page.Line(absl::StrCat(
      "gpuwatch: --max-memory",
      check.ended.status == 0 ? " passed: " : " held until the command failed: ",
      peaks.empty() ? "no GPU was used" : peaked(peaks[0]) + ", within the limit of " + Size(limit),
      where));
  return check.ended.status;
}

PeakChange JudgeGrowth(const Run& before, const Run& after, std::optional<GrowthLimit> limit) {
  std::vector<GpuPeak> old = PeaksOf(before);
  std::vector<GpuPeak> now = PeaksOf(after);
  const size_t count = std::max({old.size(), now.size(), size_t{1}});
  old.resize(count);
  now.resize(count);
  if (!limit) return {old[0].bytes, now[0].bytes};

  const auto allowed = [&](size_t i) {
    return limit->bytes +
           static_cast<Bytes>(limit->percent / 100 * static_cast<double>(old[i].bytes));
  };
  const auto least_excess = [&](size_t i) { return now[i].bytes - old[i].at_most - allowed(i); };
  size_t worst = 0;
  bool may_exceed = false;
  for (size_t i = 0; i < count; ++i) {
    if (least_excess(i) > least_excess(worst)) worst = i;
    may_exceed = may_exceed || now[i].at_most - old[i].bytes > allowed(i);
  }
  PeakChange change = {old[worst].bytes, now[worst].bytes, allowed(worst)};
  const Bytes growth = change.after - change.before;
  const std::string went = absl::StrCat(
      count > 1 && !now[worst].holders.empty() ? "the peak of " + NameOf(now[worst]) : "the peak",
      " went from ", Size(change.before), " to ", Size(change.after));
  if (least_excess(worst) > 0) {
    change.status = capture::kViolationStatus;
    change.verdict = absl::StrCat("failed: ", went, ". It grew by ", Size(growth),
                                  Excess(growth, allowed(worst)));
  } else if (const std::string why = WhyCutShort(after); !why.empty() || may_exceed) {
    change.status = kProvedNothing;
    change.verdict =
        "could prove nothing: " + (why.empty() ? kUnknownOverlap : "the later run " + why);
  } else {
    change.verdict = absl::StrCat("passed: ", went, ", and may grow by ", Size(allowed(worst)));
  }
  return change;
}

}  // namespace gpuwatch
