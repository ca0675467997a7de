// Runs drafts on the card and on a roomy copy of it, each only once.
#pragma once

#include "tools/fix/draft.h"
#include "tools/fix/evidence.h"
#include "tools/trial/spilling.h"

namespace gpuwatch::fix {

class Runner {
 public:
  Runner(const TrialOptions& options, const trial::Target& target)
      : target_(target), trials_(options) {}

  const trial::Measurement& OnCard(const Draft& draft, const std::string& title);
  // It takes a census where the card would have been full.
  const trial::Measurement& OnRoomyCard(const Draft& draft, const std::string& title);
  // For a leak that would take too long to fill the card: a trial on one that it does fill.
  const trial::Measurement& OnSmallerCard(const Draft& draft, const trial::Measurement& growing);
  std::optional<trial::Spilling> TrySpilling(const Draft& draft);

  // Has the judge compare two drafts, with any further trials that it asks for.
  Evidence Compare(const Draft& baseline, const Draft& candidate, bool may_run);

  // Null if no such trial has been made.
  [[nodiscard]] const trial::Measurement* MadeOnCard(const Draft& draft) const;
  // The trial that shows the most of the draft's run. One must have been made.
  [[nodiscard]] const trial::Measurement& Furthest(const Draft& draft) const;
  [[nodiscard]] int runs() const { return trials_.runs(); }

 private:
  class Version;
  [[nodiscard]] trial::TrialPlan PlanFor(const Draft& draft, const simgpu::Spec& spec) const;

  using Made = std::map<std::string, trial::Measurement>;  // by a draft's signature
  const trial::Measurement& Run(const Draft& draft, const simgpu::Spec& spec,
                                const std::string& title, Made& made);

  const trial::Target& target_;
  trial::Trials trials_;
  Made on_card_;
  Made on_roomy_card_;
  Made on_smaller_card_;
  Made for_judge_;
  Bytes census_at_ = 0;
  Bytes room_ = 0;
};

}  // namespace gpuwatch::fix
