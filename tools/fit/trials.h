// Makes the runs of one question, and keeps count of them.
#pragma once

#include "tools/fit/answer.h"
#include "tools/fit/trial.h"

namespace gpuwatch::fit {

class Trials {
 public:
  // It adds to the answer's `runs` and `crashes`.
  Trials(const FitOptions& options, Answer& answer);

  // As the options have it. Once one run has outlasted its patience, later ones get less.
  [[nodiscard]] TrialPlan Plan(const Command& command, const simgpu::Spec& spec) const;
  // A run that fails after steps were skipped, or sizes enlarged, is made again without that.
  Measurement Run(TrialPlan plan, const std::string& title);

  // For a run that adds to an answer that is already known: enough to get as far as `earlier` did,
  // and what is left of the time for the whole question.
  void Hurry(TrialPlan& plan, const Measurement& earlier) const;
  // Whether another run as long as that one would keep the whole question within its time.
  [[nodiscard]] bool HasTimeFor(const Measurement& earlier) const;

 private:
  Measurement RunOnce(const TrialPlan& plan, const std::string& title);

  const FitOptions& options_;
  Answer& answer_;
  WarmStart warm_;
  Millis deadline_;
  Millis patience_;
  bool skipping_failed_ = false;
  bool enlarging_failed_ = false;
};

}  // namespace gpuwatch::fit
