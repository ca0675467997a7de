#include "interpose/tracker/lifetime.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "interpose/base/clock.h"
#include "interpose/base/say.h"
#include "interpose/loader/fork_gate.h"
#include "interpose/loader/next.h"
#include "interpose/stacks/unwinder.h"
#include "interpose/tracker/devices.h"
#include "interpose/tracker/escapes.h"
#include "interpose/tracker/output.h"
#include "interpose/tracker/recorder.h"
#include "interpose/tracker/settings.h"

namespace gpuwatch {
namespace {

void BeforeFork() {
  if (Call::MayRecord()) RecordChild(Call("fork", nullptr));
  NoFork::BeforeFork();
}

void InChild() {
  const Call call("fork", nullptr);
  NoFork::InChild();
  Recorder::AbandonInChild();
  if (spill::enabled) spill::ForgetAll();
  ReadLaunchVariables();
  MarkWatched();
}

// Gives null where this process has no capture.
Recorder* RecordStatus(int status, capture::HeaderFlag how) {
  Recorder* recorder = Recorder::IfStarted();
  // A child of vfork or of a raw clone ran no fork handler.
  if (!recorder || recorder->store.header().pid != getpid()) return nullptr;
  recorder->store.header().exit_status = status & 0xff;
  recorder->store.header().ended = Now();
  recorder->store.SetFlag(how);
  return recorder;
}

void AtExit(int status, void* /*argument*/) {
  const Call call("exit", nullptr);
  Recorder* recorder = RecordStatus(status, capture::kExited);
  if (!recorder) return;
  if (recorder->used_a_gpu || recorder->store.header().copy_to != 0)
    recorder->Notify(Reporter::Event::kExit);
}

[[gnu::constructor]] void AtStart() {
  const Call call("start", nullptr);
  CountStartupModules();
  HasStderr();
  GetSettings();
  LocateReporter();
  WatchForks();
  MarkWatched();
  PrepareForEscapes();
  // Later, our dlopen would clear an error that dlerror() owes the program.
  if (NextDefinition("cuInit", nullptr) || NextDefinition("cudaMalloc", nullptr)) LoadUnwinder();
}

[[gnu::destructor]] void AtUnload() {
  const Call call("exit", nullptr);
  MarkIfCpuOnly();
}

}  // namespace

void RecordImmediateExit(int status) { RecordStatus(status, capture::kLeftAtOnce); }

void WatchForks() {
  static constinit std::atomic<bool> watching = false;
  if (!watching.exchange(true)) pthread_atfork(BeforeFork, NoFork::InParent, InChild);
}

void WatchExit() {
  static constinit std::atomic<bool> watching = false;
  if (!watching.exchange(true)) on_exit(AtExit, nullptr);
}

}  // namespace gpuwatch
