// Runs the command once, to its end or for as long as there is patience.
#pragma once

#include "tools/launch/command.h"
#include "tools/trial/measurement.h"
#include "tools/trial/options.h"
#include "tools/trial/progress.h"
#include "tools/trial/supervisor.h"

namespace gpuwatch::trial {

// From now on, Ctrl-C and the like end a trial as kInterrupted, and don't end this process.
void CatchInterruptions();
// The signal, or 0.
int Interruption();
// Dies of that signal, once the answer is out: a shell's loop stops at Ctrl-C only then.
void PassOnInterruption();

struct TrialPlan {
  Command command;
  simgpu::Spec spec;
  std::optional<Millis> patience;  // for its steps; without it, the command runs until it ends
  bool skips_steps = true;
  bool takes_largest_sizes = true;  // where a size depends on made-up values
  bool hollow_weights = true;
  bool show_output = false;
  bool spills = false;
  bool on_real_gpu = false;  // and then `spec` is ignored
  // For a census, as in ProcessReads::peak_bytes, with the room that its findings are to assume.
  Bytes census_at = 0;
  std::optional<Bytes> room;
  // For `fix`. The measurement then has the run's findings, and notes of what the program did.
  std::optional<Alterations> alterations;
  std::string more_help;  // as in kHelpVariable
  std::string window;     // as in kWindowVariable
};

// What is kept from one trial to the next, which it may then start sooner.
struct WarmStart {
  std::map<std::string, std::string> preloadable;  // as the cold trials found it, by their setting
  std::unique_ptr<Supervisor> process;
  bool is_distrusted = false;  // a warm trial has differed from a cold one
};

Measurement RunTrial(const TrialPlan& plan, Progress& progress, WarmStart& warm);

}  // namespace gpuwatch::trial
