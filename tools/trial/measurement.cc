#include "tools/trial/measurement.h"

#include <functional>

#include "absl/strings/match.h"
#include "report/advice/offers.h"
#include "report/analysis/forecast.h"
#include "report/analysis/growth.h"
#include "report/analysis/holders.h"
#include "report/analysis/phases.h"
#include "report/analysis/roles.h"
#include "report/analysis/steps.h"
#include "report/prose/words.h"
#include "tools/simgpu/state/identity.h"

namespace gpuwatch::trial {
namespace {

// One process's use of one GPU.
struct GpuUser {
  const Process* process;
  Ordinal ordinal;
  Millis until;
};

// nvidia-smi's number for the GPU. It is found from the UUID, so that NVML needn't be asked.
size_t NumberOf(const Gpu& gpu) {
  const auto simulated = std::make_unique<simgpu::Gpu>();
  simulated->instance = -1;
  while (simulated->card < simgpu::kMaxCards && gpu.uuid != UuidText(*simulated).data()) {
    ++simulated->card;
  }
  return simulated->card;
}

void AddPart(std::vector<Share>& parts, const std::string& label, Bytes bytes) {
  const auto part = std::ranges::find(parts, label, &Share::label);
  (part == parts.end() ? parts.emplace_back(Share{label}) : *part).bytes += bytes;
}

void Add(const GpuUser& use, GpuNeed& need) {
  const Memory& peak = use.process->at_peak->MemoryOf(use.ordinal);
  const Memory& latest = use.process->latest->MemoryOf(use.ordinal);
  ++need.contexts;
  if (use.process->rank) need.ranks.push_back(*use.process->rank);
  need.in_use += peak.tensors + peak.other;
  const bool reserves = latest.pool_client != Client::kPyTorch;
  // Such a pool is sure of three quarters of the card, and may be unable to use the rest.
  need.with_cache += reserves ? peak.tensors / 3 * 4 + peak.other : latest.peak_footprint;
  if (reserves) {
    need.reserve = &PoolOf(latest);
  } else if (latest.peak_tensors > 0) {
    need.reserved += std::max(
        {peak.pool, latest.pool, latest.peak_footprint - std::max(peak.other, latest.other)});
  }
  for (const Site& site : latest.sites) {
    if (!site.backs_tensors && PhaseOf(*site.stack) == Phase::kForward) {
      need.forward += site.peak_bytes;
    }
  }
  for (const HoldingLine& line : HoldersOf(peak)) {
    for (const Holder& holder : line.holders) {
      const bool unnamed = holder.label.starts_with("other");
      AddPart(need.parts, unnamed ? "made at " + Place(*line.stack) : holder.label,
              holder.live.bytes);
    }
  }
}

// A weight that is trained has one gradient, of its own size. The rest are those of activations.
void SplitGradients(std::vector<Share>& parts, Bytes trainable) {
  const auto weights = std::ranges::find(parts, NameOf(Role::kWeights), &Share::label);
  const auto gradients = std::ranges::find(parts, NameOf(Role::kGradients), &Share::label);
  const Bytes known = weights == parts.end() ? trainable : weights->bytes;
  if (known == 0 || gradients == parts.end()) return;
  const Bytes most = trainable > 0 ? std::min(trainable, known) : known;
  const Bytes rest = gradients->bytes - most;
  if (rest <= 0) return;
  gradients->bytes = most;
  AddPart(parts, "the backward pass's work on the batch", rest);
}

// The most that is needed by processes that ran at the same time.
GpuNeed PeakOf(const std::vector<GpuUser>& uses, Bytes context_bytes, const TrialNotes& seen) {
  const Bytes skipped_growth = seen.skipped_growth;
  GpuNeed peak;
  for (const GpuUser& newest : uses) {
    const Millis moment = newest.process->started;
    GpuNeed need = {.context_bytes = context_bytes};
    for (const GpuUser& use : uses) {
      if (use.process->started <= moment && moment <= use.until) Add(use, need);
    }
    if (need.needs() >= peak.needs()) peak = std::move(need);
  }
  SplitGradients(peak.parts, peak.contexts * seen.trainable);
  if (skipped_growth > 0) AddPart(peak.parts, "what the skipped steps would keep", skipped_growth);
  peak.in_use += skipped_growth;
  peak.with_cache += skipped_growth;
  AddPart(peak.parts, peak.contexts > 1 ? Count(peak.contexts, "CUDA context") : "CUDA context",
          peak.contexts * context_bytes);
  std::ranges::stable_sort(peak.parts, std::greater(), &Share::bytes);
  return peak;
}

std::optional<GrowingLine> GrowthOf(const Process& process) {
  const auto growth = GrowthOnAnyCard(process);
  return growth ? std::optional(GrowingLine{Place(*growth->stack), growth->per_step})
                : std::nullopt;
}

// Whether it allocated anything after its last error.
bool WentOn(const Process& process) {
  // JAX goes on by itself, with the error in place of a result.
  if (process.Has(capture::kUnreadError)) return false;
  return std::ranges::any_of(process.latest->MemoryOf(process.oom->ordinal).sites,
                             [&](const Site& site) { return site.last_tick > process.oom->tick; });
}

// To catch the error in the middle of a model, and then do no more, is to give up.
bool Recovered(const Process& process) {
  const Phase phase = PhaseOf(*process.oom->stack);
  const bool exited_well = process.state == ProcessState::kExited && process.exit_status == 0;
  return WentOn(process) ||
         (exited_well && phase == Phase::kOther && !process.Has(capture::kUnreadError));
}

// Among the processes that ran out of GPU memory and pass the test. Pinned memory is the host's.
const Process* FirstToFail(const Run& run, const std::function<bool(const Process&)>& test) {
  const Process* first = nullptr;
  for (const Process& process : run.processes) {
    if (process.oom && process.oom->request != Request::kPinned && test(process) &&
        (!first || process.oom->time < first->oom->time)) {
      first = &process;
    }
  }
  return first;
}

void AddErrors(const Run& run, Measurement& measurement) {
  const Process* failed = FirstToFail(run, [](const Process& one) { return !Recovered(one); });
  // A `finally` block or another thread may allocate after an error that does end the program.
  // Output that was shown, and not kept, can't say what the program died of.
  const bool died_unheard = measurement.ending == Ending::kFailed && measurement.last_lines.empty();
  const bool was_fatal = failed || measurement.seen.thread_ran_out || died_unheard ||
                         std::ranges::any_of(measurement.last_lines, [](const std::string& line) {
                           return absl::StrContains(line, "out of memory") ||
                                  absl::StrContains(line, "RESOURCE_EXHAUSTED");
                         });
  if (!failed) failed = FirstToFail(run, [](const Process&) { return true; });
  if (!failed) return;
  if (was_fatal) {
    measurement.ending = Ending::kOutOfMemory;
    measurement.last_lines.clear();
  } else {
    measurement.errors_caught = static_cast<int64_t>(failed->OomCount());
  }
  measurement.oom_place = Place(*failed->oom->stack);
  if (const Gpu* gpu = failed->GpuOf(failed->oom->ordinal)) measurement.oom_gpu = NumberOf(*gpu);
  measurement.oom_request = failed->oom->requested;
  if (const Advice fix = WithExpandableSegments(*failed); fix.applies)
    measurement.less_gaps = fix.action;
}

void AddSteps(const Memory& memory, Measurement& measurement) {
  const Runs runs(memory);
  // A loop that builds layers or adapters allocates as regularly as one of steps.
  if (!runs.Any() && (memory.pool_client != Client::kJax || memory.tick == 0)) return;
  measurement.model_ran = true;
  measurement.trained = measurement.trained || runs.Backward();
  measurement.steps = std::max(measurement.steps, FindSteps(memory).number);
}

Bytes PagedBytes(const Process& process) {
  Bytes bytes = 0;
  for (const Site& site : process.at_peak->MemoryOf(Ordinal::kNone).sites) {
    if (site.layer == Layer::kManaged) bytes += site.live.bytes;
  }
  return bytes;
}

}  // namespace

const GpuNeed& Measurement::Fullest() const {
  static const GpuNeed kNothing;
  return gpus.empty() ? kNothing : *std::ranges::max_element(gpus, {}, &GpuNeed::needs);
}

std::string Measurement::WhatWasMissed() const {
  if (ending == Ending::kFinished) return seen.doubts.front();
  return steps > 1 ? "it was stopped before its end, after " +
                         Count(steps, trained ? "training step" : "step")
         : model_ran ? "it was stopped before its end, after a model had run"
                     : "it was stopped before its end, and before any model had run";
}

Bytes Measurement::UnreadBytes() const {
  Bytes long_unread = 0;
  Bytes lately_read = 0;
  for (const auto& [address, life] : LivesOf(seen.reads)) {
    if (life.state == Lifetime::kInUse) continue;
    (life.long_unread ? long_unread : lately_read) += life.reads->bytes;
  }
  // Without a census, a block can't be told from the weights, which look dead near a run's end.
  if (2 * seen.reads.time > seen.reads.end) {
    for (const Share& part : Fullest().parts) {
      if (part.label == NameOf(Role::kWeights) || part.label == NameOf(Role::kOptimizerState)) {
        lately_read -= part.bytes;
      }
    }
  }
  return long_unread + std::max<Bytes>(lately_read, 0);
}

const Failure* FatalError(const Run& run) {
  const Process* failed = FirstToFail(run, [](const Process& one) { return !WentOn(one); });
  return failed ? &*failed->oom : nullptr;
}

void Measure(const Run& run, const simgpu::Spec& spec, const std::map<int, Millis>& last_seen,
             Measurement& measurement) {
  std::map<size_t, std::vector<GpuUser>> uses;
  for (const Process& process : run.processes) {
    Millis until = process.started;
    if (const auto seen = last_seen.find(process.pid); seen != last_seen.end()) {
      until = std::max(until, seen->second);
    }
    for (const Memory& memory : process.latest->ledgers) {
      until = std::max(until, memory.time);
      AddSteps(memory, measurement);
      measurement.late_rise = std::max(measurement.late_rise, LateRise(memory));
    }
    measurement.paged = std::max(measurement.paged, PagedBytes(process));
    for (const Gpu& gpu : process.gpus) {
      if (gpu.used) uses[NumberOf(gpu)].push_back({&process, gpu.ordinal, until});
    }
    // A shell script may go on, and succeed, after one of its programs has failed.
    if (measurement.ending == Ending::kFinished && process.state == ProcessState::kExited &&
        process.exit_status != 0) {
      measurement.seen.doubts.push_back("one of its processes failed with status " +
                                        std::to_string(process.exit_status));
    }
    if (!process.fault.empty()) measurement.fault = process.fault;
    const auto growth = GrowthOf(process);
    if (growth && growth->per_step > measurement.growth.value_or(GrowingLine{}).per_step) {
      measurement.growth = growth;
    }
  }
  for (const auto& [gpu, its_uses] : uses) {
    GpuNeed& need = measurement.gpus.emplace_back(
        PeakOf(its_uses, static_cast<Bytes>(spec.context_bytes), measurement.seen));
    need.gpu = gpu;
  }
  if (!run.damaged.empty()) measurement.fault = run.damaged.front();
  if (run.recording_failed > 0 && measurement.fault.empty()) {
    measurement.fault = "a process couldn't write its capture";
  }
  AddErrors(run, measurement);
  // Weights that found no room on the card can't be trained, and the error doesn't mention memory.
  if (measurement.ending == Ending::kFailed && measurement.seen.offloaded > 0 &&
      !measurement.seen.shares_out_weights.empty()) {
    measurement.ending = Ending::kOutOfMemory;
    measurement.oom_place = measurement.seen.shares_out_weights;
    return;
  }
  measurement.sized_to_card =
      measurement.errors_caught > 0 || !measurement.seen.shares_out_weights.empty();
}

}  // namespace gpuwatch::trial
