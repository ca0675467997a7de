// What one simulated run showed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/libraries/pools.h"
#include "report/model/run.h"
#include "tools/simgpu/state_file.h"
#include "tools/trial/notes.h"
#include "tools/trial/peak.h"

namespace gpuwatch::trial {

struct Share {
  std::string label;
  Bytes bytes = 0;
};

// The peak of one GPU. The peaks of processes that shared it are taken to coincide.
struct GpuNeed {
  size_t gpu = 0;  // nvidia-smi's number
  std::vector<int> ranks;
  int contexts = 0;
  Bytes context_bytes = 0;  // of each
  Bytes in_use = 0;         // tensors and other allocations
  Bytes with_cache = 0;
  Bytes reserved = 0;  // by PyTorch
  Bytes forward = 0;   // the most that the lines of a forward pass held, each at its own peak
  const Pool* reserve = nullptr;  // of JAX or TensorFlow, which take most of any card in advance
  std::vector<Share> parts;       // of needs(), largest first

  [[nodiscard]] Bytes needs() const { return in_use + contexts * context_bytes; }
};

struct GrowingLine {
  std::string place;
  Bytes per_step = 0;
};

enum class Ending { kFinished, kTimeUp, kOutOfMemory, kFailed, kInterrupted };

struct Measurement {
  Ending ending = Ending::kFinished;
  int status = 0;                       // the command's, for kFailed
  std::vector<std::string> last_lines;  // of its output, likewise
  std::vector<GpuNeed> gpus;            // empty if it used none
  Bytes paged = 0;                      // managed memory, which moves to the host when it must
  int capability = 0;
  simgpu::RunNotes notes;
  TrialNotes seen;
  std::optional<Peak> peak;        // if a census was taken
  std::shared_ptr<const Run> run;  // in a trial that spills, and with its findings in one of `fix`
  std::string trouble;             // with the private layer, such as a full disk
  std::string refused;             // who it wasn't allowed to send to
  std::string fault;               // why the recording isn't whole

  // The error that ended it, or else the last that it caught.
  std::string oom_place;
  std::optional<size_t> oom_gpu;
  Bytes oom_request = 0;
  std::string less_gaps;  // the assignment that turns expandable segments on, unless they are
  int64_t errors_caught = 0;
  std::optional<GrowingLine> growth;
  Bytes late_rise = 0;  // of what is held between steps, from the run's middle until near its end
  // It would have taken another amount on another card. One run may not be enough to tell.
  bool sized_to_card = false;
  // Whether another run reached its end with kLessPercent less memory, if one was made.
  std::optional<bool> runs_with_less;

  int64_t steps = 0;  // that really ran
  bool model_ran = false;
  bool trained = false;

  Millis millis = 0;
  Millis millis_in_steps = 0;
  Millis millis_to_peak = 0;  // of those in steps

  // The GPU that needs the most. One that needs nothing if there is none.
  [[nodiscard]] const GpuNeed& Fullest() const;
  // Whether it ran out of memory, even if it caught the error and went on with less.
  [[nodiscard]] bool RanOut() const { return ending == Ending::kOutOfMemory || errors_caught > 0; }
  // A loader had no batch to give, so the program did none of its work.
  [[nodiscard]] bool RanNoStep() const {
    return ending == Ending::kFinished && seen.empty_loader && !model_ran;
  }
  // Roughly, how much of its peak a census would show to be dead or idle.
  [[nodiscard]] Bytes UnreadBytes() const;
  // Whether all that the program does was seen.
  [[nodiscard]] bool ReachedItsEnd() const {
    return ending == Ending::kFinished && seen.doubts.empty();
  }
  // Where it wasn't, a clause that says why.
  [[nodiscard]] std::string WhatWasMissed() const;
};

// The first error for lack of GPU memory after which its process has done no more, or null.
const Failure* FatalError(const Run& run);

// Sets what the captures show, once `ending`, `last_lines` and `seen` are set. `last_seen` gives,
// by pid, when each process was last known to be running.
void Measure(const Run& run, const simgpu::Spec& spec, const std::map<int, Millis>& last_seen,
             Measurement& measurement);

}  // namespace gpuwatch::trial
