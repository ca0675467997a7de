#pragma once

#include <atomic>

#include "interpose/capture/store.h"
#include "interpose/ledger/ledgers.h"
#include "interpose/spill/spill.h"
#include "interpose/stacks/callers.h"
#include "interpose/stacks/stack_table.h"
#include "interpose/tracker/call.h"
#include "interpose/tracker/census_schedule.h"
#include "interpose/tracker/contexts.h"
#include "interpose/tracker/custom_pools.h"
#include "interpose/tracker/failures.h"
#include "interpose/tracker/pools.h"
#include "interpose/tracker/reporter.h"
#include "interpose/tracker/settings.h"
#include "interpose/tracker/story.h"
#include "interpose/tracker/virtual_memory.h"

namespace gpuwatch {

// A process's capture and the parts that write it. A forked child starts with none.
struct Recorder {
  explicit Recorder(capture::Store& store) : store(store) {}

  // For a process that is using CUDA. Creates the capture's file. Null if recording has failed.
  static Recorder* Start(const Call& call) {
    return started_.load(std::memory_order_acquire) ? IfStarted() : StartSlowly(call);
  }
  static Recorder* IfStarted() {
    Recorder* recorder = started_.load(std::memory_order_acquire);
    return recorder && recorder->store.ok() ? recorder : nullptr;
  }
  // For what a process may do without ever using CUDA. Until Start, the record is in memory only.
  static void WithoutStarting(void (*record)(Recorder&, const void*), const void* argument);
  static void AbandonInChild();
  // Whether this process was forked from one that had started CUDA, and so can't use it.
  static bool IsBadFork() { return !forked_from_.empty(); }
  static const Path& forked_from() { return forked_from_; }
  // True once there has been something to record and no way to.
  static bool HasFailed();

  struct Attribution {
    capture::Origin origin;
    capture::Client client;
  };
  // The Python and native stacks of a call.
  Attribution Attribute(const Call& call);
  void Notify(Reporter::Event event) { reporter.Notify(event, store.path()); }

  capture::Store& store;
  StackTable stacks{store};
  Callers callers;
  Ledgers ledgers{store};
  Reporter reporter;
  Failures failures{store, ledgers, reporter};
  Contexts contexts{store.header()};
  VirtualMemory virtual_memory;
  Pools pools;
  CustomPools custom_pools;
  Story story{store, stacks};
  CensusSchedule census{store, ledgers, reporter};
  const bool native_tensors = GetSettings().native;
  const bool spills = spill::enabled;

  // The state of devices.cc.
  std::atomic<bool> init_seen = false;
  std::atomic<bool> gpus_described = false;
  std::atomic<bool> used_a_gpu = false;
  Mutex resolving;
  bool resolved GUARDED_BY(resolving) = false;
  std::atomic<bool> unchecked = false;  // nobody could say which GPUs were expected
  std::atomic<int> story_reports = 0;
  std::atomic<uint64_t> ruled_out = 0;  // these four have a bit for each GPU
  std::atomic<uint64_t> used = 0;
  std::atomic<uint64_t> violated = 0;
  std::atomic<uint64_t> announced = 0;

 private:
  static Recorder* StartSlowly(const Call& call);

  static inline constinit std::atomic<Recorder*> started_ = nullptr;
  static inline constinit Path forked_from_;
};

}  // namespace gpuwatch
