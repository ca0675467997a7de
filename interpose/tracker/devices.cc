#include "interpose/tracker/devices.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "interpose/base/clock.h"
#include "interpose/base/hash.h"
#include "interpose/base/say.h"
#include "interpose/capture/places.h"
#include "interpose/tracker/driver.h"
#include "interpose/tracker/output.h"
#include "interpose/tracker/settings.h"

namespace gpuwatch {
namespace {

using capture::EventKind;

// Nothing else of the environment is recorded.
constexpr const char* kVariablesAtInit[] = {"ACCELERATE_USE_CPU",
                                            "PYTORCH_CUDA_ALLOC_CONF",
                                            "PYTORCH_ALLOC_CONF",
                                            "XLA_PYTHON_CLIENT_PREALLOCATE",
                                            "XLA_CLIENT_MEM_FRACTION",
                                            "SLURM_JOB_ID",
                                            "PBS_JOBID",
                                            "LSB_JOBID"};

// As for any check that could prove nothing.
constexpr int kUncheckedStatus = 4;

constinit thread_local bool ignoring_children = false;

uint64_t BitOf(Ordinal ordinal) { return uint64_t{1} << IndexOf(ordinal); }

void AddToStory(const Call& call, Recorder& recorder, EventKind kind, Ordinal ordinal,
                int result = 0) {
  recorder.story.Add({.kind = kind,
                      .ordinal = ordinal,
                      .origin = recorder.Attribute(call).origin,
                      .result = result},
                     call.api());
}

void RecordVariablesAtInit(Recorder& recorder) {
  const auto add = [&](const char* name, const char* value) {
    recorder.story.Add({.kind = EventKind::kVariableAtInit, .ordinal = Ordinal::kNone}, name,
                       value);
  };
  add(capture::kVisibleDevices, getenv(capture::kVisibleDevices));
  add(capture::kDeviceOrder, getenv(capture::kDeviceOrder));
  for (const char* name : kVariablesAtInit) {
    if (const char* value = getenv(name)) add(name, value);
  }
  for (char** entry = environ; entry && *entry; ++entry) {
    const std::string_view text = *entry;
    const auto name = UpTo(text, text.find('='));
    if (capture::IsLookAlike(name)) {
      add(Text<40>().Add("%.*s", static_cast<int>(name.size()), name.data()).c_str(),
          From(text, name.size() + 1).data());
    }
  }
}

// Only NVML knows nvidia-smi's numbers, so the program works out which ordinals were meant.
void ResolveExpectedGpus(Recorder& recorder) {
  // A thread that comes second waits for the first one's answer.
  const Lock lock(recorder.resolving);
  if (std::exchange(recorder.resolved, true)) return;
  recorder.Notify(Reporter::Event::kGpus);
  Path path = recorder.store.path();
  char buffer[32];
  const NoCancel no_cancel;
  if (capture::ReadStart(path.Add("%s", capture::kExpectedSuffix).c_str(), buffer, sizeof(buffer))
          .empty()) {
    Say("%s could not be checked", capture::kExpectVariable);
    recorder.unchecked = true;
    return MarkFailed();
  }
  unlink(path.c_str());
  recorder.ruled_out = ~strtoull(buffer, nullptr, 16);
}

void DescribeGpus(Recorder& recorder) {
  if (recorder.gpus_described) return;
  capture::Header& header = recorder.store.header();
  const uint32_t count = std::min(driver::GpuCount(), capture::kMaxGpus);
  if (count == 0) return;
  // Loaded late, we miss the runtime's cuInit, and this is the nearest moment to it.
  if ((header.flags & capture::kLoadedLate) && !recorder.init_seen.exchange(true)) {
    RecordVariablesAtInit(recorder);
  }
  // Threads that race here write the same values, and none goes on before they are there.
  for (uint32_t i = 0; i < count; ++i) {
    const auto facts = driver::Describe(Ordinal{static_cast<int>(i)});
    std::ranges::copy(facts.gpu.uuid, header.gpus[i].uuid);
    std::ranges::copy(facts.gpu.instance_uuid, header.gpus[i].instance_uuid);
    header.gpus[i].total = facts.gpu.total;
    header.capabilities[i] = facts.capability;
    header.gpus[i].name = recorder.stacks.Intern(facts.name.view());
  }
  capture::Publish(header.gpu_count, count);
  if (!GetSettings().expected_gpus.empty()) ResolveExpectedGpus(recorder);
  recorder.gpus_described = true;
}

// Whether the list names more GPUs than CUDA found, or is misspelt.
bool VisibleDevicesLookWrong(const Recorder& recorder) {
  const char* value = getenv(capture::kVisibleDevices);
  const std::string_view list = value ? value : "";
  return !list.empty() && list != "-1" &&
         std::ranges::count(list, ',') >= recorder.store.header().gpu_count;
}

}  // namespace

void RecordVariable(const Call& call, const char* name, const char* value) {
  struct Write {
    const Call& call;
    const char* name;
    const char* value;
  };
  const Write write = {call, name, value};
  Recorder::WithoutStarting(
      [](Recorder& recorder, const void* argument) {
        const auto& [call, name, value] = *static_cast<const Write*>(argument);
        recorder.story.Add({.kind = EventKind::kVariableWrite,
                            .ordinal = Ordinal::kNone,
                            .origin = recorder.Attribute(call).origin},
                           name, value);
        if (recorder.init_seen) recorder.story.AwaitUses();
      },
      &write);
}

void IgnoreChildren(bool ignore) { ignoring_children = ignore; }

void RecordChild(const Call& call) {
  Recorder* recorder = Recorder::IfStarted();
  if (recorder && !ignoring_children && recorder->story.awaits_child()) {
    AddToStory(call, *recorder, EventKind::kChild, Ordinal::kNone);
  }
}

void RecordUseAfterFork(const Call& call) {
  Recorder* recorder = Recorder::IsBadFork() ? Recorder::Start(call) : nullptr;
  if (!recorder || recorder->init_seen.exchange(true)) return;
  AddToStory(call, *recorder, EventKind::kUseAfterFork, Ordinal::kNone);
  recorder->Notify(Reporter::Event::kStory);
}

void RecordInit(const Call& call, CUresult result) {
  if (Recorder::IsBadFork()) return RecordUseAfterFork(call);
  Recorder* recorder = Recorder::Start(call);
  if (!recorder) return;
  const bool first = !recorder->init_seen.exchange(true);
  if (first) {
    RecordVariablesAtInit(*recorder);
    AddToStory(call, *recorder, EventKind::kInit, Ordinal::kNone, result);
  }
  if (result == CUDA_SUCCESS) DescribeGpus(*recorder);
  // A process that finds no GPU gives us no later chance to say why.
  if (first && VisibleDevicesLookWrong(*recorder)) recorder->Notify(Reporter::Event::kStory);
}

void RecordSelection(const Call& call, Ordinal ordinal, int result) {
  static constinit thread_local Ordinal selected = Ordinal::kNone;
  Recorder* recorder = Recorder::IfStarted();
  if (!recorder || (result == 0 && std::exchange(selected, ordinal) == ordinal)) return;
  const uint64_t key = Hash()
                           .Add(recorder->stacks.InternPython().id)
                           .Add(call.caller())
                           .Add(IndexOf(ordinal))
                           .Add(result)
                           .value();
  if (recorder->story.Repeat(key)) return;
  recorder->story.Add({.kind = EventKind::kSelection,
                       .ordinal = ordinal,
                       .origin = recorder->Attribute(call).origin,
                       .result = result},
                      call.api(), nullptr, key);
  if (result == CUDA_ERROR_INVALID_DEVICE) recorder->Notify(Reporter::Event::kStory);
}

void CheckGpuIsAllowed(const Call& call, Recorder& recorder, Ordinal ordinal) {
  DescribeGpus(recorder);
  capture::Header& header = recorder.store.header();
  // The driver will refuse a GPU that doesn't exist.
  if (static_cast<uint32_t>(ordinal) >= header.gpu_count) return;
  if (recorder.unchecked && (header.flags & capture::kStop)) {
    Say("stopped the process before it used a GPU that may be the wrong one");
    header.exit_status = kUncheckedStatus;
    header.ended = Now();
    recorder.store.SetFlag(capture::kExited);
    _exit(kUncheckedStatus);
  }
  if (!recorder.used_a_gpu) recorder.used_a_gpu = true;
  if (!(header.flags & capture::kNoGpu) && !(recorder.ruled_out & BitOf(ordinal))) return;
  if (!(recorder.violated.fetch_or(BitOf(ordinal)) & BitOf(ordinal))) {
    AddToStory(call, recorder, EventKind::kViolation, ordinal);
    if (header.flags & capture::kStop) {
      header.exit_status = capture::kViolationStatus;
      header.ended = Now();
      recorder.store.SetFlag(capture::kStopped);
      recorder.Notify(Reporter::Event::kStop);
      _exit(capture::kViolationStatus);
    }
    recorder.Notify(Reporter::Event::kStory);
  }
  // Another thread is reporting, and will then end the process.
  while (header.flags & capture::kStop) pause();
}

void AdmitUnrecorded() {
  if (!GetSettings().no_gpu || !GetSettings().stop) return;
  Say("stopped the process before it used a GPU");
  _exit(capture::kViolationStatus);
}

void RecordUse(const Call& call, Recorder& recorder, Ordinal ordinal) {
  if (!recorder.story.IsNewUse(ordinal)) return;
  CheckGpuIsAllowed(call, recorder, ordinal);
  AddToStory(call, recorder, EventKind::kUse, ordinal);
  // The first use of a GPU was announced with its context, unless we never saw that made.
  const bool again = recorder.used.fetch_or(BitOf(ordinal)) & BitOf(ordinal);
  const bool announced = recorder.announced.fetch_or(BitOf(ordinal)) & BitOf(ordinal);
  if ((again || !announced) && recorder.story_reports++ < 32) {
    recorder.Notify(Reporter::Event::kStory);
  }
}

void RecordContext(const Call& call, Recorder& recorder, Ordinal ordinal, CUresult result) {
  AddToStory(call, recorder, EventKind::kContext, ordinal, result);
  // This is also when NVML can measure what the context costs.
  if (result == CUDA_SUCCESS && !(recorder.announced.fetch_or(BitOf(ordinal)) & BitOf(ordinal))) {
    recorder.Notify(Reporter::Event::kStory);
  }
}

void RecordContextEnd(const Call& call, Recorder& recorder, Ordinal ordinal, uint32_t id) {
  recorder.ledgers.ForEach([&](Ledger& ledger) { ledger.FreeContext(id); });
  if (recorder.spills) spill::OnContextEnd(ordinal, id);
  AddToStory(call, recorder, EventKind::kContextEnd, ordinal);
}

void FollowPrimaryContext(const Call& call, Recorder& recorder, Ordinal ordinal) {
  if (!IsGpu(ordinal)) return;
  const bool active = driver::HasPrimaryContext(ordinal);
  if (!recorder.contexts.SetPrimary(ordinal, active)) return;
  if (!active) return RecordContextEnd(call, recorder, ordinal, Contexts::PrimaryId(ordinal));
  CheckGpuIsAllowed(call, recorder, ordinal);
  RecordContext(call, recorder, ordinal, CUDA_SUCCESS);
}

}  // namespace gpuwatch
