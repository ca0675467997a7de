#include "report/verdict/span.h"

#include "absl/strings/str_cat.h"
#include "interpose/capture/markers.h"
#include "interpose/capture/places.h"
#include "report/formats/text_parts.h"
#include "report/prose/words.h"
#include "report/reader/activity.h"
#include "report/reader/process_reader.h"
#include "report/reader/stack_reader.h"
#include "report/verdict/markers.h"

namespace gpuwatch {
namespace {

using capture::SpanTimes;

struct MemoryEvent {
  Millis time = 0;
  const Process* process = nullptr;
  Ordinal ordinal = Ordinal::kNone;
  const Stack* stack = &kNoStack;
  const char* what = "allocated memory";
  Bytes bytes = 0;  // negative for a free
  bool refused = false;
};

struct Peak {
  Bytes bytes = 0;
  MemoryEvent reached_by;
};

// Pinned memory can be had with no GPU current.
std::string GpuName(const MemoryEvent& use) {
  const Gpu* gpu = use.process->GpuOf(use.ordinal);
  return gpu ? Name(*gpu) : "a GPU";
}

void AddFailures(const Process& process, const SpanTimes& times, std::vector<MemoryEvent>& uses) {
  for (const Failure& failure : process.failures) {
    if (!times.Covers(failure.time)) continue;
    const bool counts = failure.reached_program && failure.request != Request::kPinned &&
                        failure.request != Request::kManaged &&
                        failure.request != Request::kAddresses;
    uses.push_back({failure.time, &process, failure.ordinal, failure.stack,
                    "tried to allocate memory", counts ? failure.requested : 0, true});
  }
}

// From the capture's recent changes. What was made before the span doesn't count when it is freed.
void AddChanges(const Process& process, const Memory& memory, const SpanTimes& times,
                std::vector<MemoryEvent>& uses) {
  std::set<std::pair<uint64_t, uint32_t>> made;
  Bytes held = 0;
  for (const capture::LedgerEntry& change : memory.recent) {
    const Site& site = memory.sites[change.site];
    if (change.bytes > 0 ? !times.Covers(change.time)
                         : !made.erase({change.address, change.site})) {
      continue;
    }
    if (change.bytes > 0) made.insert({change.address, change.site});
    const bool counts = memory.ordinal != Ordinal::kNone && !site.backs_tensors;
    const Bytes bytes = counts ? change.bytes : 0;
    held += bytes;
    uses.push_back({change.time, &process, site.ordinal, site.stack, "allocated memory", bytes});
  }
  if (process.state != ProcessState::kRunning && held > 0) {
    uses.push_back({memory.time, &process, memory.ordinal, &kNoStack, "ended", -held});
  }
}

// Oldest first.
std::vector<MemoryEvent> UsesOf(const std::vector<Process>& processes, const SpanTimes& times) {
  std::vector<MemoryEvent> uses;
  for (const Process& process : processes) {
    for (const Event& event : process.story) {
      if (event.kind == EventKind::kContext && times.Covers(event.time)) {
        uses.push_back({event.time, &process, event.ordinal, event.stack, "made a CUDA context"});
      }
    }
    for (const Memory& memory : process.latest->ledgers) AddChanges(process, memory, times, uses);
    AddFailures(process, times, uses);
  }
  std::ranges::stable_sort(uses, {}, &MemoryEvent::time);
  return uses;
}

// The most that all the processes held together on one GPU, counting a refused request as granted.
Peak JointPeak(const std::vector<MemoryEvent>& uses) {
  std::map<std::string, Bytes> held;
  Peak peak;
  for (const MemoryEvent& use : uses) {
    const Gpu* gpu = use.process->GpuOf(use.ordinal);
    Bytes& on_gpu = held[gpu ? gpu->uuid : ""];
    if (on_gpu + use.bytes > peak.bytes) peak = {on_gpu + use.bytes, use};
    if (!use.refused) on_gpu += use.bytes;
  }
  return peak;
}

// For a process that began within the span, and whose recent changes may not reach back so far.
Peak WholePeak(const Process& process) {
  Peak peak;
  for (const Memory& memory : process.at_peak->ledgers) {
    if (memory.ordinal == Ordinal::kNone || memory.tensors + memory.other <= peak.bytes) continue;
    const Site& largest = *std::ranges::max_element(memory.sites, {}, [](const Site& site) {
      return site.backs_tensors ? 0 : site.live.bytes;
    });
    peak = {memory.tensors + memory.other,
            {.process = &process,
             .ordinal = memory.ordinal,
             .stack = largest.stack,
             .bytes = largest.live.bytes}};
  }
  return peak;
}

// Whether the test's own process may have broken its marker. The span's sums say most of that, and
// the capture is slow to read whole, since it grows with each test.
bool IsSuspect(const TestRecord& test, std::optional<Bytes> limit) {
  const capture::Span& span = test.span;
  CaptureFile file(test.capture);
  const auto is_within = [&](const auto& record) { return span.times.Covers(record.time); };
  if (file.header().fault[0] || std::ranges::any_of(file.Read(file.header().failures), is_within))
    return true;
  if (limit) return span.peak > *limit;
  return span.first.bytes > 0 || span.first_pinning.time > 0 ||
         std::ranges::any_of(file.Read(file.header().events), is_within);
}

class MarkedTest {
 public:
  MarkedTest(const TestRecord& test, std::optional<Bytes> limit) : test_(test), span_(test.span) {
    for (const Marker& marker : ReadMarkers(test.markers, "")) {
      if (marker.Is(capture::kCaptureSuffix) && marker.text != test.capture) {
        // An earlier test may have cleaned up after its own children.
        if (!span_.times.Covers(marker.time) && !std::filesystem::exists(marker.text)) continue;
        CaptureFile file(marker.text);
        if (IsAlive(file) || LastActivity(file) >= span_.times.switches[0]) Read(marker.text);
      } else if (span_.times.Covers(marker.time)) {
        markers_.push_back(marker);
      }
    }
    if (!test.capture.empty() && (!processes_.empty() || IsSuspect(test, limit))) {
      processes_.insert(processes_.begin(), ReadProcess(test.capture, {}, frames_));
    }
    uses_ = UsesOf(processes_, span_.times);
  }

  bool WriteExcess(Bytes limit, Page& page) {
    std::vector<Peak> peaks;
    if (span_.peak > limit)
      peaks.push_back({span_.peak, OwnUse(span_.at_peak, "allocated memory")});
    peaks.push_back(JointPeak(uses_));
    for (const Process& process : processes_) {
      if (IsChild(process) && span_.times.Covers(process.started))
        peaks.push_back(WholePeak(process));
    }
    const auto& [bytes, use] = *std::ranges::max_element(peaks, {}, &Peak::bytes);
    if (bytes <= limit) return false;
    // With the excess, since two sizes that differ may be rounded to the same.
    page.Line(absl::StrCat(
        "On ", GpuName(use), " the test ", use.refused ? "would have peaked at " : "peaked at ",
        Size(bytes), ", which is ", Size(bytes - limit), " over its limit of ", Size(limit), "."));
    page.Line(absl::StrCat(IsChild(*use.process) ? "A child process" : "It",
                           use.refused ? " was refused " : " got there with ", Size(use.bytes),
                           " at"));
    WriteWhere(use, page);
    return true;
  }

  bool WriteFirstUse(Page& page) {
    std::vector<MemoryEvent> uses = uses_;
    if (span_.first.bytes > 0) uses.push_back(OwnUse(span_.first, "allocated memory"));
    if (span_.first_pinning.time > 0) uses.push_back(OwnUse(span_.first_pinning, "pinned memory"));
    if (uses.empty()) return false;
    const MemoryEvent& use = *std::ranges::min_element(uses, {}, &MemoryEvent::time);
    page.Line(absl::StrCat("The test used ", GpuName(use), ": ",
                           IsChild(*use.process) ? "a child process " : "it ", use.what, " at"));
    WriteWhere(use, page);
    return true;
  }

  // Whether the processes may have held more than this together at a moment that their recent
  // changes no longer reach back to.
  [[nodiscard]] bool MayHaveExceeded(Bytes limit) const {
    bool forgotten = false;
    Bytes most = span_.peak;
    for (const Process& process : processes_) {
      const auto is_its = [&](const MemoryEvent& use) { return use.process == &process; };
      if (std::ranges::none_of(uses_, is_its)) continue;
      if (IsChild(process)) most += WholePeak(process).bytes;
      for (const Memory& memory : process.latest->ledgers) {
        forgotten = forgotten || (memory.recent.size() < memory.tick && !memory.recent.empty() &&
                                  memory.recent.front().time >= span_.times.switches[0]);
      }
    }
    return forgotten && most > limit;
  }

  // Why a child's work may not be known. Empty if all of it is.
  [[nodiscard]] std::string WhyUnseen() const {
    const bool failed =
        std::ranges::any_of(markers_, [](auto& one) { return one.Is(capture::kFailedSuffix); }) ||
        std::ranges::any_of(processes_, [](auto& process) { return !process.fault.empty(); });
    return failed ? "recording stopped in a child process" : FirstEscape(markers_);
  }

 private:
  void Read(const std::filesystem::path& capture) {
    processes_.push_back(ReadProcess(capture, {}, frames_));
  }

  [[nodiscard]] bool IsChild(const Process& process) const {
    return process.capture != test_.capture;
  }

  MemoryEvent OwnUse(const capture::SpanAllocation& allocation, const char* what) {
    if (!own_stacks_) {
      own_stacks_.emplace(own_file_.emplace(test_.capture), *frames_, /*library_symbols=*/false);
    }
    return {allocation.time,
            &processes_.front(),
            allocation.ordinal,
            own_stacks_->Read(allocation.origin),
            what,
            allocation.bytes};
  }

  static void WriteWhere(const MemoryEvent& use, Page& page) {
    WritePlace(*use.stack, /*with_library=*/true, page);
    if (use.process->simulation) page.Line("This ran on a simulated GPU.");
  }

  const TestRecord& test_;
  const capture::Span& span_;
  const std::shared_ptr<FramePool> frames_ = std::make_shared<FramePool>();
  std::vector<Process> processes_;  // the test's own comes first, if it was read
  std::vector<Marker> markers_;
  std::vector<MemoryEvent> uses_;
  std::optional<CaptureFile> own_file_;
  std::optional<StackReader> own_stacks_;
};

}  // namespace

void JudgeTest(const TestRecord& test, std::optional<Bytes> limit, Page& page) {
  MarkedTest marked(test, limit);
  if (limit ? marked.WriteExcess(*limit, page) : marked.WriteFirstUse(page)) return;
  if (const std::string why = marked.WhyUnseen(); !why.empty()) {
    page.Line("gpuwatch: this test can't be checked: " + why);
  } else if (limit && marked.MayHaveExceeded(*limit)) {
    page.Line(
        "gpuwatch: this test can't be checked: its processes' peaks add up to more than its limit, "
        "and they allocated too often to tell whether those came at the same time");
  }
}

}  // namespace gpuwatch
