#include <unistd.h>

#include <fstream>

#include "interpose/base/clock.h"
#include "interpose/capture/places.h"
#include "report/announce/announce.h"
#include "report/devices/selection.h"
#include "report/nvml/observer.h"
#include "report/pipeline/load.h"
#include "report/reader/default_folder.h"
#include "tools/cli/commands.h"
#include "tools/cli/deliver.h"
#include "tools/cli/recent_runs.h"
#include "tools/cli/spill_events.h"
#include "tools/cli/turn.h"
#include "tools/launch/installation.h"

namespace gpuwatch {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEvents[] = {"story", "oom", "census-ended", "stop", "exit"};

// Saves what the observer saw, whether or not the process is still there.
Run ReadObserved(const fs::path& capture, const Observer& observer, bool at_oom) {
  ReadOptions options;
  options.was_observed = true;
  options.observe = [&](CaptureFile& file, const Process& process, Notes& notes) {
    observer.AddTo(notes, process, at_oom);
    SaveNotes(file.path(), notes);
  };
  return ReadRun(capture, options);
}

// The UUIDs of the GPUs that the process may use.
std::vector<std::string> ExpectedUuids(CaptureFile& file) {
  const std::string list = file.Text(file.header().expected_gpus);
  std::vector<std::string> uuids;
  const Meant meant = AsMeant(list);
  for (const Selector& selector : meant.selectors) uuids.push_back(selector.uuid);
  // `gpuwatch run` has asked NVML already.
  if ((file.header().flags & capture::kUnderRun) && meant.unknown.empty() && !uuids.empty() &&
      std::ranges::all_of(uuids, IsWholeUuid)) {
    return uuids;
  }
  const Observer observer(file, NvmlFor, capture::kExpectedGpusMillis);
  ReadObserved(file.path(), observer, /*at_oom=*/false);
  const auto& gpus = observer.gpus();
  const auto was_named = [&](const Selector& selector) {
    return std::ranges::any_of(
        gpus, [&](const MachineGpu& gpu) { return !gpu.uuid.empty() && selector.Names(gpu); });
  };
  if (std::ranges::count(gpus, "", &MachineGpu::uuid) > 0 &&
      !std::ranges::all_of(meant.selectors, was_named)) {
    throw std::runtime_error("--expect-gpu: NVML took too long to say which GPU is which");
  }
  return ResolveExpected(list, gpus);
}

// Tells the library which of its ordinals are allowed.
void AnswerExpected(CaptureFile& file) {
  const auto expected = ExpectedUuids(file);
  const capture::Header header = file.header();
  file.Require(header.gpu_count <= capture::kMaxGpus);
  uint64_t allowed = 0;
  for (uint32_t i = 0; i < header.gpu_count; ++i) {
    for (const std::string& uuid :
         {UuidText("GPU-", header.gpus[i].uuid), UuidText("MIG-", header.gpus[i].instance_uuid)}) {
      if (std::ranges::count(expected, uuid) > 0) allowed |= uint64_t{1} << i;
    }
  }
  std::ofstream(fs::path(file.path()) += capture::kExpectedSuffix) << std::hex << allowed;
}

void Announce(const std::string& event, const Run& run) {
  const Process& process = run.processes.front();
  Printed printed(process.capture.parent_path(), process.run);
  Page page(WantsColour(STDERR_FILENO));
  if (event == "oom") {
    AnnounceOom(run, process.pid, printed, page);
  } else if (event != "exit") {
    AnnounceWarnings(run, /*with_hindsight=*/false, process.pid, printed, page);
  } else if (!process.Has(capture::kUnderRun)) {
    AnnounceEnd(run, process.exit_status != 0, process.pid, printed, page);
  }
  if (event == "stop")
    page.Gap().Line("gpuwatch: stopped the process before that call went through");
  Deliver(page.text());
}

// Lets the process go on to raise its error, and returns in a child once the census has ended.
// It also returns if there will be none: the process has ended, or C++ has caught the error.
void AwaitCensus(CaptureFile& file) {
  const pid_t child = fork();
  if (child > 0) _exit(0);
  if (child < 0) return;
  alarm(capture::kLongestReportSeconds);
  for (const Millis deadline = Now() + capture::kRaiseMillis;; usleep(5000)) {
    file.RereadHeader();
    const auto state = file.header().census;
    const bool to_come = state == capture::CensusState::kTaking ||
                         (state == capture::CensusState::kAwaited && Now() < deadline);
    if (!to_come || (file.header().flags & capture::kExited) || !IsAlive(file)) return;
  }
}

}  // namespace

int NotifyCommand(const std::string& name, const std::string& capture) {
  const bool before_census = name == "oom-before-census";
  const std::string event = before_census ? "oom" : name;
  // The library blocked every signal but the alarm that ends us. That suits a closed stderr, a
  // file-size limit and Ctrl-C alike.
  try {
    CaptureFile file(capture);
    if (event == "gpus") {
      AnswerExpected(file);
      return 0;
    }
    if (event.starts_with("spill")) {
      event == "spill-limit" ? SettleSpillLimit(file) : FollowSpill(file, event == "spill");
      return 0;
    }
    const int number = std::ranges::find(kEvents, event) - kEvents;
    if (event == "census-ended") {
      // The report that was waiting for the census has the turn until it is printed.
      const Turn turn(capture, number);
      return 0;
    }
    const std::string copy_to = file.Text(file.header().copy_to);
    // First, while the process waits for us.
    const Observer observer(file, NvmlFor,
                            event == "oom" ? capture::kOwnGpusMillis : capture::kOtherGpusMillis);
    const Turn turn(capture, number);
    if (turn.left_to_another()) return 0;
    if (before_census) AwaitCensus(file);
    alarm(capture::kLongestReportSeconds);
    Run run = ReadObserved(capture, observer, event == "oom");
    // A third of the time that the library will wait.
    if (event == "oom" || (event == "exit" && run.processes.front().rank)) AddPeers(run, 700);
    Diagnose(run);
    run.path = copy_to.empty() ? run.path.parent_path() : fs::path(copy_to);
    Announce(event, run);
    RememberRun(run.processes.front().run, run.path);
    if (!copy_to.empty()) CopyOut(capture, copy_to);
    if (event == "exit") PruneRuns();
  } catch (const std::exception& error) {
    // The library would only add that we failed.
    if (event != "story") Deliver("gpuwatch: " + Printable(error.what()) + "\n");
  }
  return 0;
}

}  // namespace gpuwatch
