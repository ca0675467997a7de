#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "interpose/capture/markers.h"
#include "interpose/capture/places.h"
#include "interpose/capture/spill_files.h"
#include "report/announce/announce.h"
#include "report/devices/selection.h"
#include "report/pipeline/load.h"
#include "report/prose/command.h"
#include "report/reader/default_folder.h"
#include "report/reader/notes.h"
#include "report/verdict/budget.h"
#include "report/verdict/check.h"
#include "tools/cli/audit.h"
#include "tools/cli/commands.h"
#include "tools/cli/end_watcher.h"
#include "tools/cli/recent_runs.h"
#include "tools/cli/turn.h"
#include "tools/launch/child.h"
#include "tools/launch/descendants.h"
#include "tools/launch/installation.h"
#include "tools/layer/kept.h"
#include "tools/trial/notes.h"
#include "tools/trial/trial_folder.h"
#include "tools/trial/variables.h"

namespace gpuwatch {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> Variable(const char* name) {
  const char* value = getenv(name);
  return value ? std::optional<std::string>(value) : std::nullopt;
}

// An option wins over its variable.
void AddVariables(RunOptions& options) {
  const bool limit_was_typed = options.spill_limit.has_value();
  for (auto [option, name] : {std::pair(&options.out, capture::kOutVariable),
                              {&options.expect_gpu, capture::kExpectVariable},
                              {&options.max_memory, capture::kMaxMemoryVariable},
                              {&options.spill_limit, capture::kSpillLimitVariable}}) {
    if (!*option && !Variable(name).value_or("").empty()) *option = Variable(name);
  }
  for (auto [option, name] : {std::pair(&options.no_gpu, capture::kNoGpuVariable),
                              {&options.stop, capture::kStopVariable},
                              {&options.native, capture::kNativeVariable},
                              {&options.spill, capture::kSpillVariable}}) {
    if (!*option) *option = capture::ParseSwitch(Variable(name).value_or(""));
    if (!*option)
      throw std::runtime_error(
          absl::StrCat(name, "=", *Variable(name), " is neither true nor false"));
  }
  if (*options.no_gpu && options.expect_gpu) {
    throw std::runtime_error("--no-gpu and --expect-gpu contradict each other; give one");
  }
  if (limit_was_typed && !*options.spill) throw std::runtime_error("--spill-limit needs --spill");
  if (*options.spill && options.spill_limit) ParseLimit("--spill-limit", *options.spill_limit);
  if (*options.stop && !*options.no_gpu && !options.expect_gpu) {
    throw std::runtime_error("--stop needs --no-gpu or --expect-gpu, to say what to stop at");
  }
}

fs::path OutputFolder(const std::string& typed) {
  if (typed.empty()) throw std::runtime_error("--out: the folder's name is empty");
  fs::path folder = fs::absolute(ExpandHome(typed));
  if (!capture::MakeFolders(folder.c_str()) || access((folder / ".").c_str(), W_OK | X_OK) != 0) {
    throw std::runtime_error(absl::StrCat("--out ", typed, ": ", strerror(errno)));
  }
  return folder;
}

// --stop, for a process that the library couldn't stop because it didn't see the call.
void StopUnrecorded(Check& check) {
  for (const Sighting& sighting : check.sightings) {
    if (check.RulesOut(sighting) && DescendsFrom(sighting.pid, getpid()) &&
        kill(sighting.pid, SIGKILL) == 0) {
      check.stopped_unrecorded = true;
    }
  }
}

void SetVariables(const RunOptions& options, const std::string& run, const fs::path& library) {
  const auto set = [](const char* name, const std::string& value) {
    value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
  };
  set(capture::kRunVariable, run);
  set(capture::kOutVariable, options.out.value_or(""));
  set(capture::kExpectVariable, options.expect_gpu.value_or(""));
  set(capture::kMaxMemoryVariable, options.max_memory.value_or(""));
  set(capture::kNoGpuVariable, *options.no_gpu ? "1" : "");
  set(capture::kStopVariable, *options.stop ? "1" : "");
  set(capture::kNativeVariable, *options.native ? "1" : "");
  set(capture::kSpillVariable, *options.spill ? "1" : "");
  set(capture::kSpillLimitVariable, options.spill_limit.value_or(""));
  // Ahead of the simulated runtime, which it has to see the calls to.
  const std::string others = Variable("LD_PRELOAD").value_or("");
  set("LD_PRELOAD", library.string() + (others.empty() ? "" : ":") + others);
}

// Its loss shows that the folder was wiped. It also tells the reporters the mark of the run's
// command.
void WriteSentinel(const fs::path& path, const Command& command) {
  const std::string text = CommandMark(command);
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  const auto before = signal(SIGXFSZ, SIG_IGN);
  [[maybe_unused]] const auto written = write(fd, text.data(), text.size());
  signal(SIGXFSZ, before);
  close(fd);
}

// For `diff`: the process that failed may have had no capture.
void NoteFailure(const Run& run, int status) {
  for (const Process& process : run.processes) {
    Notes notes = LoadNotes(process.capture);
    notes.command_status = status;
    SaveNotes(process.capture, notes);
  }
}

// A budget on the simulated GPU has the bounds and the doubts of a trial.
void FollowMadeUp(const trial::TrialFolder& folder) {
  setenv(trial::kTrialVariable, folder.path().c_str(), 1);
  setenv(trial::kHelpVariable, "largest", 1);
}

MadeUp MadeUpIn(const trial::TrialFolder& folder) {
  const trial::TrialNotes notes = trial::ReadNotes(folder.path());
  return {notes.doubts, notes.largest_sizes, notes.reserved_before_largest};
}

}  // namespace

int RunCommand(RunOptions options, const Command& command) {
  AddVariables(options);
  const Bytes limit = options.max_memory ? ParseLimit("--max-memory", *options.max_memory) : 0;
  const fs::path library = LibraryPath();
  if (options.out) options.out = OutputFolder(*options.out);
  if (*options.no_gpu && !options.simulate && !MachineHasGpu()) {
    // With no GPU to find, any program would pass. The simulation computes nothing, so a program
    // that has gone for it is not worth running on.
    options.simulate = "16GiB";
    options.stop = true;
    std::cerr << "gpuwatch: this machine has no GPU, so the command sees a simulated one, and is "
                 "stopped if it uses it\n";
  }
  if (options.simulate) ActivateSimulation(*options.simulate);
  const std::string simulation = Variable(capture::kSimulatedVariable).value_or("");
  // A program that is stopped at its first use of a GPU has nothing made up to write.
  std::optional<layer::Overlay> layer;
  if (!simulation.empty() && !(*options.no_gpu && *options.stop)) {
    layer = layer::StartKeptLayer(options.write, options.out.value_or(""));
  }
  const bool checks_gpus = *options.no_gpu || options.expect_gpu;
  const bool checked = checks_gpus || options.max_memory;
  Check check = {.no_gpu = *options.no_gpu,
                 .simulated = !simulation.empty(),
                 .program = command[0],
                 .visible_devices = Variable(capture::kVisibleDevices)};
  if (checked) check.gpus = NvmlFor(simulation).Gpus();
  if (options.expect_gpu) {
    check.expected = ResolveExpected(*options.expect_gpu, check.gpus);
    options.expect_gpu = absl::StrJoin(check.expected, ",");
  }

  const std::string name =
      absl::StrCat(capture::HostName().c_str(), "-", getpid(), "-",
                   capture::StatusOf(getpid()).value_or(capture::ProcessStatus{}).start_ticks);
  // The library maps only local files, and copies them to a network folder as it goes.
  const bool in_out = options.out && capture::IsLocal(options.out->c_str());
  const fs::path folder = in_out ? fs::path(*options.out) : DefaultFolder() / name;
  std::optional<Descendants> descendants;
  const fs::path sentinel = folder / (name + capture::kSentinelSuffix);
  capture::MakeFolders(folder.c_str());
  WriteSentinel(sentinel, command);
  Audit audit(simulation, /*own_simulation=*/options.simulate.has_value());
  if (checked) {
    if (!audit.misses_nothing()) audit.FollowNvml(check.gpus);
    descendants.emplace();
  }
  std::optional<EndWatcher> end_watcher;
  if (options.max_memory) end_watcher.emplace(folder);
  std::optional<trial::TrialFolder> trial;
  if (options.max_memory && check.simulated) trial.emplace();
  const auto look = [&](int command_pid) {
    if (!checked) return;
    descendants->Poll(command_pid);
    check.sightings = audit.Sightings();
    if (*options.stop) StopUnrecorded(check);
  };
  check.ended = RunToEnd(
      command,
      [&] {
        SetVariables(options, folder / name, library);
        if (trial) FollowMadeUp(*trial);
        if (layer) layer->Enter();
      },
      look);
  if (!check.ended.started) {
    RemoveMarkers(folder, name);
    return check.ended.status;
  }
  AwaitLateReports(folder);
  if (checked) check.still_running = descendants->Outlast([&] { look(0); });

  // From here on nothing may change the command's status.
  signal(SIGPIPE, SIG_IGN);
  int status = checked && check.ended.status == 0 ? kProvedNothing : check.ended.status;
  try {
    if (layer) layer::Settle(*layer);
    Run run = fs::exists(folder) ? ReadNamedRun(folder, name, {}) : Run{};
    if (check.ended.status != 0) NoteFailure(run, check.ended.status);
    if (options.out && !in_out) {
      // Other hosts have copied theirs there too.
      for (const Process& process : run.processes) CopyOut(process.capture, *options.out);
      run.processes = ReadNamedRun(*options.out, name, {}).processes;
    }
    Diagnose(run);
    if (options.out) run.path = *options.out;
    Page page(WantsColour(STDERR_FILENO));
    if (!run.processes.empty()) {
      Printed printed(folder, name);
      AnnounceEnd(run, check.ended.status != 0, 0, printed, page);
    }
    run.recording_failed += !fs::exists(sentinel);
    check.markers = ReadMarkers(folder, name);
    check.sightings = audit.Sightings();
    check.sightings_are_complete = audit.misses_nothing();
    std::ranges::copy(ContextsIn(check.markers), std::back_inserter(check.sightings));
    if (checked) {
      check.unwatched = descendants->unwatched();
      if (check.simulated) check.unsupported = NvmlFor(simulation).Simulation().unsupported;
      status = checks_gpus ? JudgeGpuUse(check, run, page) : 0;
      if (options.max_memory) {
        const int by_memory = JudgeMemory(check, run, limit, end_watcher->Finish(),
                                          trial ? MadeUpIn(*trial) : MadeUp{}, page);
        if (status == 0 || by_memory == capture::kViolationStatus) status = by_memory;
      }
    } else {
      CompleteSummary(check, run, page);
    }
    std::cerr << page.text();
    RemoveMarkers(folder, name);
    if (!in_out) PruneRuns();
  } catch (const std::exception& error) {
    std::cerr << "gpuwatch: " << Printable(error.what()) << "\n";
  }
  // A shell's loop stops at Ctrl-C only if its command died of it.
  if (check.ended.interrupted) raise(SIGINT);
  return status;
}

}  // namespace gpuwatch
