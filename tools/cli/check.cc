#include "tools/cli/check.h"

#include "absl/strings/str_cat.h"
#include "interpose/capture/places.h"
#include "report/devices/selection.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

std::string Processes(int64_t count) { return Count(count, "process", "processes"); }

// The value that hid every GPU from the command before it started, if one did.
std::optional<std::string> HidingValue(const Check& check, const Run& run) {
  if (check.visible_devices) {
    const auto shown = AsCudaReads(*check.visible_devices);
    const bool too_high = !shown.empty() && check.machine_gpus > 0 &&
                          shown[0].index >= static_cast<int>(check.machine_gpus);
    if (shown.empty() || too_high) return check.visible_devices;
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

// Why the run's good behaviour shows nothing. Empty if it does show something.
std::string Doubt(const Check& check, const Run& run) {
  if (!check.unsupported.empty()) {
    return absl::StrCat(
        "the simulated GPU couldn't serve ", check.unsupported,
        ", as happens with a library that embeds its own CUDA runtime; check on a real GPU");
  }
  const bool incomplete =
      std::ranges::any_of(run.processes, [](const Process& p) { return !p.fault.empty(); });
  if (run.recording_failed > 0 || incomplete || !run.damaged.empty()) return "recording failed";
  if (run.watched == 0) {
    return absl::StrCat("the library couldn't be preloaded into '", check.program,
                        "', which may be statically linked or setuid");
  }
  if (!check.unwatched.empty()) {
    return absl::StrCat(
        List({check.unwatched.begin(), check.unwatched.end()}),
        " ran without the library: statically linked, setuid, or started without LD_PRELOAD");
  }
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

}  // namespace

int Judge(const Check& check, const Run& run, Page& page) {
  const char* option = check.no_gpu ? "--no-gpu" : "--expect-gpu";
  const char* where = check.simulated ? " (simulated GPU)" : "";
  const auto violators = std::ranges::count_if(run.processes, [](const Process& process) {
    return process.First(EventKind::kViolation) != nullptr;
  });
  if (violators > 0) {
    const bool stopped = std::ranges::count(run.processes, Fate::kStopped, &Process::fate) > 0;
    const Process& first = *std::ranges::find_if(
        run.processes, [](auto& p) { return p.First(EventKind::kViolation); });
    page.Line(absl::StrCat("gpuwatch: ", option, " failed: ", Processes(violators), " went for ",
                           check.no_gpu ? "a GPU" : "another GPU", ", at ",
                           Place(*first.First(EventKind::kViolation)->stack), where),
              Page::kAlarm);
    return stopped || check.ended.status == 0 ? capture::kViolationStatus : check.ended.status;
  }
  if (const std::string doubt = Doubt(check, run); !doubt.empty()) {
    page.Line(absl::StrCat("gpuwatch: ", option, " could prove nothing: ", doubt), Page::kAlarm);
    // Where the simulation let the program down, its failure is not its own.
    return check.ended.status == 0 || !check.unsupported.empty() ? kProvedNothing
                                                                 : check.ended.status;
  }
  const bool any_used =
      std::ranges::any_of(run.processes, [](auto& p) { return !p.latest->cards.empty(); });
  page.Line(absl::StrCat("gpuwatch: ", option,
                         check.ended.status == 0 ? " passed: " : " held until the command failed: ",
                         any_used ? "no other GPU was used; " : "no GPU was used; ",
                         Processes(run.watched), " watched, ",
                         run.processes.empty() ? "none" : std::to_string(run.processes.size()),
                         " asked for CUDA", where));
  return check.ended.status;
}

}  // namespace gpuwatch
