#include "interpose/tracker/recorder.h"

#include <unistd.h>

#include <cinttypes>
#include <cstdlib>

#include "interpose/base/clock.h"
#include "interpose/base/say.h"
#include "interpose/capture/markers.h"
#include "interpose/capture/places.h"
#include "interpose/loader/next.h"
#include "interpose/stacks/clients.h"
#include "interpose/stacks/unwinder.h"
#include "interpose/tracker/job.h"
#include "interpose/tracker/lifetime.h"
#include "interpose/tracker/output.h"
#include "interpose/tracker/settings.h"

namespace gpuwatch {
namespace {

constinit Mutex start_mutex;
constinit Recorder* created = nullptr;
constinit bool given_up = false;

void OnFault(const char* reason) {
  Say("%s. Recording has stopped; the program goes on.", reason);
  MarkFailed();
}

Recorder* Create() REQUIRES(start_mutex) {
  if (created || given_up) return created;
  WatchForks();
  auto* store = NewImmortal<capture::Store>(OnFault);
  created = store && store->ok() ? NewImmortal<Recorder>(*store) : nullptr;
  given_up = !created;
  if (!created) return nullptr;
  const auto at_launch = [](const char* name, const auto& value) {
    created->story.Add({.kind = capture::EventKind::kVariableAtLaunch, .ordinal = Ordinal::kNone},
                       name, value ? value->c_str() : nullptr);
  };
  at_launch(capture::kVisibleDevices, GetSettings().visible_devices);
  at_launch(capture::kDeviceOrder, GetSettings().device_order);
  return created;
}

void DescribeProcess(Recorder& recorder) {
  const Settings& settings = GetSettings();
  capture::Header& header = recorder.store.header();
  recorder.stacks.DetectPython();
  header.pid = getpid();
  header.parent_pid = getppid();
  header.start_ticks = capture::StatusOf(header.pid).value_or(capture::ProcessStatus{}).start_ticks;
  header.started = Now();
  header.launched = settings.launched;
  header.run = recorder.stacks.Intern(RunName().view());
  header.rank = Rank();
  header.job = recorder.stacks.Intern(JobName().view());
  header.forked_from = recorder.stacks.Intern(Recorder::forked_from().view());
  header.host = recorder.stacks.Intern(capture::HostName().view());
  header.expected_gpus = recorder.stacks.Intern(settings.expected_gpus.view());
  header.simulation = recorder.stacks.Intern(settings.simulation.view());
  if (char folder[sizeof(Path)]; getcwd(folder, sizeof(folder))) {
    header.folder = recorder.stacks.Intern(folder);
  }
  if (LoadedLate()) header.flags |= capture::kLoadedLate;
  if (settings.no_gpu) header.flags |= capture::kNoGpu;
  if (recorder.spills) header.flags |= capture::kMaySpill;
  if (settings.stop) header.flags |= capture::kStop;
  if (!settings.run.empty()) header.flags |= capture::kUnderRun;
  if (!settings.complaint.empty()) Say("%s", settings.complaint.c_str());
}

void Persist(Recorder& recorder) {
  Output output = CaptureFolder();
  if (output.error != 0) {
    return recorder.store.Fault(Path().Add("can't use %s", output.folder.c_str()).c_str(),
                                output.error);
  }
  capture::Header& header = recorder.store.header();
  if (output.copy_out) header.copy_to = recorder.stacks.Intern(GetSettings().out.view());
  // exec keeps the pid, and containers share host names and pids: the clock tells those apart.
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  output.folder.Add("/%s-%d-%" PRIx64 "%s", capture::HostName().c_str(), header.pid,
                    static_cast<uint64_t>(now.tv_sec * 1'000'000 + now.tv_nsec / 1000),
                    capture::kSuffix);
  if (!recorder.store.Persist(output.folder)) return;
  WatchExit();
  LeaveMarker(NewMarkerName(), capture::kCaptureSuffix, output.folder.c_str(), kForTests);
}

}  // namespace

Recorder* Recorder::StartSlowly(const Call& /*call*/) {
  const NoCancel no_cancel;
  const bool has_unwinder = LoadUnwinder();
  LocateReporter();
  {
    const Lock lock(start_mutex);
    if (Recorder* recorder = started_ ? nullptr : Create()) {
      if (!has_unwinder) recorder->store.SetFlag(capture::kNoUnwinder);
      DescribeProcess(*recorder);
      Persist(*recorder);
      started_ = recorder;
    }
  }
  return IfStarted();
}

void Recorder::WithoutStarting(void (*record)(Recorder&, const void*), const void* argument) {
  if (!started_) {
    // Keeps Persist from moving the capture under us.
    const Lock lock(start_mutex);
    if (!started_) {
      if (Recorder* recorder = Create()) record(*recorder, argument);
      return;
    }
  }
  if (Recorder* recorder = IfStarted()) record(*recorder, argument);
}

bool Recorder::HasFailed() {
  const Lock lock(start_mutex);
  return given_up || (created && !created->store.ok());
}

// The parent's other threads may have held any lock, so nothing of the old recorder is used again.
void Recorder::AbandonInChild() {
  started_ = nullptr;
  if (Recorder* inherited = std::exchange(created, nullptr)) {
    if (inherited->gpus_described) forked_from_ = inherited->store.path();
    inherited->store.Abandon();
  }
  given_up = false;
  new (&start_mutex) Mutex;
  Callers::ForgetThread();
}

Recorder::Attribution Recorder::Attribute(const Call& call) {
  // Before CUDA starts, loading the unwinder would cost a process that may never need it.
  const NativeStack stack(call.caller(), /*unwind=*/started_ != nullptr);
  stacks.DetectPython();
  const PythonStack python = stacks.InternPython();
  const NativeStackId native = stacks.InternNative(stack.addresses(), python.id != 0);
  Attribution attribution = {callers.OriginOf(python, Now()), native.client};
  attribution.origin.native = native.id;
  if (python.inside & kInNumbaRetry) attribution.client = capture::Client::kNumba;
  return attribution;
}

}  // namespace gpuwatch
