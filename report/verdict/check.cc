#include "report/verdict/check.h"

#include "absl/strings/str_cat.h"
#include "interpose/capture/markers.h"
#include "interpose/capture/places.h"
#include "report/devices/selection.h"
#include "report/nvml/nvml.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

std::string Processes(int64_t count) { return Count(count, "process", "processes"); }

// The value that hid every GPU from the command before it started, if one did.
std::optional<std::string> HidingValue(const Check& check, const Run& run) {
  if (check.visible_devices && HidesEveryGpu(*check.visible_devices, check.gpus.size())) {
    return check.visible_devices;
  }
  // Through `env`, or with a UUID that names nothing. What a program hides from its own children
  // is its way of keeping them on the CPU.
  for (const Process& process : run.processes) {
    const Event* launch = process.First(EventKind::kVariableAtLaunch, capture::kVisibleDevices);
    if (launch && launch->value && process.gpus.empty() &&
        launch->value == process.Variable(capture::kVisibleDevices) &&
        (process.pid == check.ended.pid || launch->value == check.visible_devices)) {
      return launch->value;
    }
  }
  return std::nullopt;
}

bool RecordingFailed(const Run& run) {
  return run.recording_failed > 0 || !run.damaged.empty() ||
         std::ranges::any_of(run.processes, [](const Process& p) { return !p.fault.empty(); });
}

// How a process came to be out of the hooks' sight. Empty if none is known to have.
std::string Escape(const Check& check) {
  if (std::string escape = FirstEscape(check.markers); !escape.empty()) return escape;
  if (check.unwatched.empty()) return "";
  return RanWithoutLibrary(List({check.unwatched.begin(), check.unwatched.end()}));
}

std::string UnseenStart(const Check& check) {
  for (const Marker& marker : check.markers) {
    if (!marker.Is(capture::kUnseenStartSuffix)) continue;
    return marker.text +
           " reached CUDA by a way that gpuwatch can't see, as a library opened with RTLD_DEEPBIND "
           "does";
  }
  return "";
}

// "python (pid 7) used nvidia-smi's GPU 0, according to NVML".
std::string Describe(const Check& check, const Sighting& sighting) {
  std::string gpu = "a GPU";
  for (const MachineGpu& known : check.gpus) {
    if (BareUuid(known.uuid) != sighting.uuid) continue;
    gpu = absl::StrCat("nvidia-smi's GPU ", static_cast<int>(known.index),
                       known.parent_uuid.empty() ? "" : " (" + known.uuid + ")");
  }
  return absl::StrCat(sighting.program, " (pid ", sighting.pid, ") ",
                      sighting.granted ? "used " : "tried to use ", gpu, ", according to ",
                      sighting.witness);
}

// Why no capture shows what a sighting does.
std::string WhyUnrecorded(const Check& check, const Run& run) {
  if (std::string escape = Escape(check); !escape.empty()) return escape;
  return RecordingFailed(run) ? "recording failed" : UnseenStart(check);
}

// An attempt that failed is no use: the program may have gone on without the GPU.
bool GotAGpu(const Check& check, const Run& run) {
  const auto succeeded = [](const Event& event) {
    return event.kind == EventKind::kUse ||
           (event.kind == EventKind::kContext && event.result == 0);
  };
  return std::ranges::any_of(check.sightings, &Sighting::granted) ||
         std::ranges::any_of(run.processes, [&](const Process& process) {
           return std::ranges::any_of(process.story, succeeded);
         });
}

const Event* RequestForMissingGpu(const Run& run) {
  constexpr int kInvalidDevice = 101;
  for (const Process& process : run.processes) {
    const auto event = std::ranges::find(process.story, kInvalidDevice, &Event::result);
    if (event != process.story.end() && event->kind == EventKind::kSelection) return &*event;
  }
  return nullptr;
}

// Why the run's good behaviour shows nothing. Empty if it does show something.
std::string WhyNothingIsProved(const Check& check, const Run& run) {
  if (std::string why = WhyRunIsNoEvidence(check, run); !why.empty()) return why;
  if (const Event* event = check.no_gpu ? RequestForMissingGpu(run) : nullptr) {
    return absl::StrCat("the program asked for a GPU that isn't here, at ", Place(*event->stack),
                        ", and might have used it; check with --simulate 8x16GiB");
  }
  if (!check.no_gpu && !GotAGpu(check, run)) {
    return "no GPU was used at all, so the program may have fallen back to the CPU";
  }
  return "";
}

}  // namespace

std::string WhyRunIsNoEvidence(const Check& check, const Run& run) {
  if (!check.unsupported.empty()) {
    return absl::StrCat(
        "the simulated GPU couldn't serve ", check.unsupported,
        ", as happens with a library that embeds its own CUDA runtime; check on a real GPU");
  }
  if (std::string escape = FirstEscape(check.markers); !escape.empty()) return escape;
  if (RecordingFailed(run)) return "recording failed";
  if (run.watched == 0) {
    return absl::StrCat("the library couldn't be preloaded into '", check.program,
                        "', which may be statically linked or setuid");
  }
  if (std::string escape = Escape(check); !escape.empty()) return escape;
  if (std::string start = UnseenStart(check); !start.empty() && !check.sightings_are_complete)
    return start;
  if (check.still_running > 0)
    return Processes(check.still_running) + " went on after the command ended";
  if (run.cpu_only_pytorch)
    return "this PyTorch is a CPU-only build, which can't use a GPU whatever the program asks";
  if (const auto value = HidingValue(check, run)) {
    return Assignment(capture::kVisibleDevices, value) + " hid every GPU at launch; unset it";
  }
  for (const Process& process : run.processes) {
    constexpr int kNoDevice = 100;
    const Event* init = process.First(EventKind::kInit);
    // A forked child's failure says nothing of the machine.
    if (init && init->result != 0 && init->result != kNoDevice && process.pid == check.ended.pid) {
      return absl::StrCat("CUDA failed to start, with error ", init->result);
    }
  }
  return "";
}

int ProvedNothing(const Check& check, const char* option, const std::string& why, Page& page) {
  page.Line(absl::StrCat("gpuwatch: ", option, " could prove nothing: ", why), Page::kAlarm);
  // Where the simulation let the program down, its failure is not its own.
  return check.ended.status == 0 || !check.unsupported.empty() ? kProvedNothing
                                                               : check.ended.status;
}

bool Check::RulesOut(const Sighting& sighting) const {
  return no_gpu || std::ranges::count(expected, sighting.uuid, BareUuid) == 0;
}

bool HidesEveryGpu(const std::string& visible_devices, size_t gpus) {
  const auto shown = AsCudaReads(visible_devices);
  return shown.empty() || (gpus > 0 && shown[0].index >= static_cast<int>(gpus));
}

bool MachineHasGpu() {
  namespace fs = std::filesystem;
  // Jetson and WSL have drivers that NVML may not describe.
  return fs::exists("/dev/nvhost-gpu") || fs::exists("/dev/nvgpu") || fs::exists("/dev/dxg") ||
         !Nvml().Gpus().empty();
}

void CompleteSummary(const Check& check, const Run& run, Page& page) {
  const std::string why = WhyUnrecorded(check, run);
  if (!page.text().empty()) {
    // One process's own line says it of that process.
    const bool said =
        run.processes.size() == 1 && !run.processes[0].fault.empty() && run.recording_failed <= 1;
    if (RecordingFailed(run) && !said)
      page.Line("gpuwatch: recording failed in part of the run, so this may not be all");
  } else if (!check.sightings.empty()) {
    page.Line(absl::StrCat("gpuwatch: ", Describe(check, check.sightings[0]),
                           ". That wasn't recorded", why.empty() ? "" : ": ", why));
  } else if (!why.empty()) {
    page.Line("gpuwatch: can't say whether a GPU was used: " + why);
  } else {
    page.Line("gpuwatch: saw no use of a GPU");
  }
}

int JudgeGpuUse(const Check& check, const Run& run, Page& page) {
  const char* option = check.no_gpu ? "--no-gpu" : "--expect-gpu";
  const char* where = check.simulated ? " (simulated GPU)" : "";
  const auto violators = std::ranges::count_if(run.processes, [](const Process& process) {
    return process.First(EventKind::kViolation) != nullptr;
  });
  if (violators > 0) {
    const bool stopped =
        std::ranges::count(run.processes, ProcessState::kStopped, &Process::state) > 0;
    const Process& first = *std::ranges::find_if(
        run.processes, [](auto& p) { return p.First(EventKind::kViolation); });
    page.Line(absl::StrCat("gpuwatch: ", option, " failed: ", Processes(violators), " went for ",
                           check.no_gpu ? "a GPU" : "another GPU", ", at ",
                           Place(*first.First(EventKind::kViolation)->stack), where),
              Page::kAlarm);
    return stopped || check.ended.status == 0 ? capture::kViolationStatus : check.ended.status;
  }
  for (const Sighting& sighting : check.sightings) {
    if (!check.RulesOut(sighting)) continue;
    if (const std::string why = WhyUnrecorded(check, run); !why.empty()) {
      page.Line("gpuwatch: there is no line of code to show, since " + why);
    }
    page.Line(absl::StrCat("gpuwatch: ", option, " failed: ", Describe(check, sighting)),
              Page::kAlarm);
    return check.stopped_unrecorded || check.ended.status == 0 ? capture::kViolationStatus
                                                               : check.ended.status;
  }
  if (const std::string why = WhyNothingIsProved(check, run); !why.empty()) {
    return ProvedNothing(check, option, why, page);
  }
  page.Line(absl::StrCat("gpuwatch: ", option,
                         check.ended.status == 0 ? " passed: " : " held until the command failed: ",
                         check.no_gpu ? "no GPU was used; " : "no other GPU was used; ",
                         Processes(run.watched), " watched, ",
                         run.processes.empty() ? "none" : std::to_string(run.processes.size()),
                         " asked for CUDA", where));
  return check.ended.status;
}

}  // namespace gpuwatch
