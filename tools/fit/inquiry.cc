#include "tools/fit/inquiry.h"

#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "report/prose/words.h"
#include "tools/launch/installation.h"
#include "tools/trial/trials.h"

namespace gpuwatch::fit {
namespace {

constexpr char kHole[] = "{}";
constexpr char kRoomyTitle[] = "with no limit on memory";

// Why the verdict is unknown or so-far.
std::string ReasonFor(const Answer& answer) {
  const Measurement& run = answer.measurement;
  if (answer.fits == Fits::kSoFar) return run.WhatWasMissed();
  if (std::string why = WhyUnreliable(run); !why.empty()) return why;
  if (run.sized_to_card && !answer.target)
    return "it sizes itself to the card, so name one with --gpu";
  return run.growth ? "its memory keeps growing" : "it ran out of memory even on a 1 TiB GPU";
}

// Whether the program took more memory when it was given a larger card.
bool TookOtherAmounts(const Measurement& smaller, const Measurement& larger) {
  const bool grew = smaller.growth && smaller.ending == Ending::kTimeUp;
  return !grew && (larger.ending == Ending::kOutOfMemory ||
                   larger.Fullest().in_use > smaller.Fullest().in_use / 100 * 105);
}

// Whether the target is this card, idle and unchanged.
bool IsExactly(const Target& target, const CardModel& card) {
  return target.spec.model == &card && target.spec.capability == card.capability &&
         target.spec.context_bytes == static_cast<uint64_t>(card.context_mib * kMiB) &&
         std::ranges::max(target.spec.busy_bytes) == 0 &&
         target.RoomOn(0) == card.usable_mib * kMiB;
}

class Inquiry {
 public:
  Inquiry(const Command& command, const TrialOptions& options)
      : command_(command), trials_(options) {
    answer_.target = trial::FindTarget(options.gpu);
  }

  Answer Ask(const std::function<void(const Answer&)>& answered) {
    const bool searches = std::ranges::any_of(
        command_, [](const std::string& word) { return absl::StrContains(word, kHole); });
    if (searches && !answer_.target) {
      throw std::runtime_error(
          "this machine has no GPU, so say which card to find {} for, as in --gpu t4. It may be a "
          "size such as 24GiB, or one of " +
          CardNames());
    }
    LibraryPath();  // throws now, and not in each run, if gpuwatch isn't whole
    std::cerr << "gpuwatch: running the command on a simulated GPU. Your files won't be changed.\n";
    searches ? Search() : Measure();
    if (answer_.fits == Fits::kUnknown || answer_.fits == Fits::kSoFar) {
      answer_.reason = ReasonFor(answer_);
    }
    CountRuns();
    answered(answer_);
    if (!searches) LookAtThePeak();
    if (!searches && answer_.ran_out) {
      answer_.command = command_;
      answer_.spilling = TrySpilling(trials_, trials_.Plan(command_, answer_.target->spec),
                                     answer_.measurement, *answer_.target);
    }
    JudgeCards(/*may_run=*/!searches);
    CountRuns();
    return std::move(answer_);
  }

 private:
  void CountRuns() {
    answer_.runs = trials_.runs();
    answer_.crashes = trials_.crashes();
  }

  Measurement Try(const Command& command, const simgpu::Spec& spec, const std::string& title) {
    return trials_.Run(trials_.Plan(command, spec), title);
  }

  Measurement TryBriefly(const simgpu::Spec& spec, const std::string& title) {
    trial::TrialPlan plan = trials_.Plan(command_, spec);
    trials_.Hurry(plan, answer_.measurement);
    return trials_.Run(plan, title);
  }

  // Tries a smaller card where only a cache that nearly filled the target stands against a yes.
  void TryWithLess(const Command& command, Measurement& run) {
    const Target& target = *answer_.target;
    Measurement hoped = run;
    hoped.runs_with_less = true;
    if (VerdictOf(run, target) == Fits::kYes || VerdictOf(hoped, target) != Fits::kYes) return;
    simgpu::Spec smaller = target.spec;
    for (size_t gpu = 0; gpu < smaller.busy_bytes.size(); ++gpu)
      smaller.busy_bytes[gpu] += target.RoomOn(gpu) - trial::LessRoom(target.RoomOn(gpu));
    const Measurement again =
        Try(command, smaller, absl::StrCat("with ", trial::kLessPercent, "% less memory"));
    run.runs_with_less = again.ReachedItsEnd() && !again.RanOut();
  }

  // Runs the command again, and takes a census when it holds `census_at` bytes. If it ran out of
  // memory before, it now gets a roomy card.
  Measurement TryWithCensus(Bytes census_at, const std::string& title) {
    const simgpu::Spec spec = answer_.target ? answer_.target->spec : simgpu::Spec{};
    trial::TrialPlan plan =
        trials_.Plan(command_, answer_.target && !answer_.ran_out ? spec : trial::Roomy(spec));
    trials_.Hurry(plan, answer_.measurement);
    plan.census_at = census_at;
    if (const GpuNeed& need = answer_.measurement.Fullest(); answer_.target) {
      plan.room = answer_.target->RoomOn(need.gpu) - need.contexts * need.context_bytes;
    }
    return trials_.Run(plan, title);
  }

  // Takes a census at the peak. The size of the peak is known only once a run has ended, so this
  // takes another run.
  void LookAtThePeak() {
    const Measurement& run = answer_.measurement;
    const bool is_short = answer_.IsWhole() && run.ReachedItsEnd() && answer_.ran_out;
    const bool has_it = answer_.peak && IsAtPeak(*answer_.peak, run.Fullest().in_use);
    if (has_it || run.seen.reads.peak_bytes == 0 || run.sized_to_card || !trials_.HasTimeFor(run) ||
        !(is_short || answer_.HasMuchUnread())) {
      return;
    }
    const Measurement again =
        TryWithCensus(run.seen.reads.peak_bytes / 100 * 99, "to see its peak");
    if (again.peak) answer_.peak = again.peak;
  }

  // Whether the program asked for the card's size, and so may choose its own sizes by it. Many
  // programs only print it, so a run on a card of another size has to decide.
  [[nodiscard]] bool MaySizeItself() const {
    const Measurement& run = answer_.measurement;
    return !run.seen.asked_for_size.empty() && !run.sized_to_card && answer_.IsWhole() &&
           trial::Interruption() == 0;
  }

  void MeasureForAnyCard() {
    Measurement& run = answer_.measurement = Try(command_, trial::Roomy({}), kRoomyTitle);
    if (MaySizeItself()) {
      simgpu::Spec half = trial::Roomy({});
      half.card_bytes /= 2;
      run.sized_to_card = TookOtherAmounts(TryBriefly(half, "on a card of another size"), run);
    }
    answer_.fits = Fits::kUnknown;
    // With device_map="auto", all the weights are on the GPU in this run, since the card is roomy.
    // So the run still shows what the program needs without offloading.
    run.sized_to_card = run.sized_to_card && run.seen.shares_out_weights.empty();
    if (!run.sized_to_card) answer_.fits = Estimate(run, CardModels().back());
  }

  // Tries the card at its real size first. Most programs fit, and then need no other run. Some
  // choose their sizes by the card, and would behave differently on a roomy one.
  void Measure() {
    if (!answer_.target) return MeasureForAnyCard();
    const Target& target = *answer_.target;
    Measurement& run = answer_.measurement = Try(command_, target.spec, "on " + target.title);
    if (MaySizeItself()) {
      simgpu::Spec larger = trial::Roomy(target.spec);
      larger.card_bytes = std::min(larger.card_bytes, 2 * target.spec.card_bytes);
      run.sized_to_card = TookOtherAmounts(run, TryBriefly(larger, "on a larger card"));
    }
    TryWithLess(command_, run);
    answer_.fits = VerdictOf(run, target);
    if (answer_.fits == Fits::kNo && run.ending == Ending::kOutOfMemory) MeasureWhatItLacks(target);
  }

  void MeasureWhatItLacks(const Target& target) {
    const Measurement& first = answer_.ran_out.emplace(answer_.measurement);
    if (trial::Interruption() != 0 || first.sized_to_card) return;
    std::cerr << "  It doesn't fit " + target.title + ". Finding how much it needs.\n";
    // The peak isn't known yet, so the census is taken on passing what the card could hold.
    Measurement roomy = TryWithCensus(first.seen.reads.peak_bytes + 1, kRoomyTitle);
    if (FillsAnyCard(roomy)) {
      answer_.measurement.sized_to_card = true;
      return;
    }
    // One that failed with its weights off the card, and fails with room too, has another fault.
    if (!first.last_lines.empty() && roomy.ending == Ending::kFailed) {
      answer_.ran_out.reset();
      answer_.fits = Fits::kUnknown;
    }
    answer_.measurement = std::move(roomy);
    if (!answer_.ran_out) return;
    if (answer_.measurement.ReachedItsEnd()) answer_.peak = answer_.measurement.peak;
    // Sizes that depend on made-up values were taken at their largest, so try their smallest too.
    // That is left out for a mixture of experts, where it would mean that no expert gets any
    // tokens.
    if (first.seen.largest_sizes.empty() || !first.seen.even_sizes.empty() ||
        !trials_.HasTimeFor(first))
      return;
    trial::TrialPlan plan = trials_.Plan(command_, target.spec);
    plan.takes_largest_sizes = false;
    trials_.Hurry(plan, first);
    const Measurement small = trials_.Run(plan, "with made-up sizes at their smallest");
    if (small.ending == Ending::kFinished) answer_.needs_with_small_sizes = small.Fullest().needs();
  }

  // Turns a run into a point for the search. The search knows only GPU 0's limit, so if another GPU
  // has less room than GPU 0, the difference is added to what that GPU needs.
  [[nodiscard]] Probe ProbeOf(Attempt attempt, const Measurement& measurement,
                              const Measurement& first) const {
    const bool did_less =
        (first.model_ran && !measurement.model_ran) || (first.trained && !measurement.trained);
    if (measurement.RanNoStep() || (did_less && measurement.ending == Ending::kFinished)) {
      const auto& loader = measurement.seen.empty_loader;
      if (loader && loader->batch_size == attempt.value && loader->samples > 0) {
        attempt.value = std::min(attempt.value, loader->samples + 1);
        return {attempt, Probe::kNoStep};
      }
      return {attempt, Probe::kFailed};
    }
    // A program that caught an out-of-memory error may have gone on with a smaller batch, so this
    // number doesn't count as fitting.
    if (measurement.errors_caught > 0 || measurement.runs_with_less == false)
      return {attempt, Probe::kOutOfMemory};
    if (!WhyUnreliable(measurement).empty()) return {attempt, Probe::kFailed};
    if (measurement.ending == Ending::kOutOfMemory) return {attempt, Probe::kOutOfMemory};
    Probe probe = {attempt};
    for (const GpuNeed& need : measurement.gpus) {
      const Bytes needs = need.needs() + trial::SafeShare(answer_.target->RoomOn(0)) -
                          trial::SafeShare(answer_.target->RoomOn(need.gpu));
      if (needs > probe.needs) probe = {attempt, Probe::kMeasured, needs, need.forward};
    }
    return probe;
  }

  void Search() {
    const Target& target = *answer_.target;
    const Bytes limit = trial::SafeShare(target.RoomOn(0));
    std::vector<Probe>& probes = answer_.probes;
    std::vector<Measurement> measurements;
    const auto conclude = [&](size_t index) {
      answer_.measurement = measurements[index];
      answer_.value = probes[index].attempt.value;
      answer_.fits = VerdictOf(answer_.measurement, target);
      if (answer_.measurement.ending == Ending::kOutOfMemory) answer_.ran_out = answer_.measurement;
    };
    while (const auto attempt = NextAttempt(probes, limit)) {
      Command command = command_;
      for (std::string& word : command) {
        absl::StrReplaceAll({{kHole, std::to_string(attempt->value)}}, &word);
      }
      Measurement& measurement = measurements.emplace_back(
          Try(command, attempt->real_size ? target.spec : trial::Roomy(target.spec),
              absl::StrCat("{} = ", attempt->value, " ",
                           attempt->real_size ? "on " + target.title : kRoomyTitle)));
      if (attempt->real_size) TryWithLess(command, measurement);
      probes.push_back(ProbeOf(*attempt, measurement, measurements.front()));
      probes.back().is_tight = attempt->real_size && !measurement.RanOut() &&
                               VerdictOf(measurement, target) == Fits::kTight;
      // Stop if no other number could help: memory leaks, the user interrupted, the command didn't
      // start, or the run can't be trusted.
      const bool not_started =
          measurement.status == kNotFound || measurement.status == kCannotInvoke;
      const bool may_mend = measurement.ending == Ending::kFailed || measurement.RanNoStep();
      if (measurement.growth || trial::Interruption() != 0 || not_started ||
          (!may_mend && !WhyUnreliable(measurement).empty())) {
        conclude(probes.size() - 1);
        return;
      }
    }
    if (const Probe* largest = Largest(probes, limit)) {
      conclude(largest - probes.data());
      answer_.largest = answer_.value;
      answer_.settled = IsSettled(probes, limit);
      return;
    }
    // No number fitted, so the answer describes the smallest one that was tried at the real size.
    const auto rank = [](const Probe& probe) {
      return std::tuple(probe.outcome >= Probe::kFailed, !probe.attempt.real_size,
                        probe.attempt.value);
    };
    conclude(std::ranges::min_element(probes, {}, rank) - probes.begin());
    if (answer_.ran_out && probes.back().attempt.value == answer_.value)
      answer_.measurement = measurements.back();
  }

  void JudgeCards(bool may_run) {
    const Measurement& measurement = answer_.measurement;
    std::optional<Measurement> other_generation;
    for (const CardModel& card : CardModels()) {
      Fits fits = Estimate(measurement, card);
      if (answer_.target && IsExactly(*answer_.target, card)) {
        fits = answer_.fits;
      } else if (measurement.sized_to_card) {
        fits = Fits::kUnknown;
      } else if (NeedsItsOwnRun(measurement, card)) {
        if (!other_generation && may_run && answer_.IsWhole() && trials_.HasTimeFor(measurement)) {
          simgpu::Spec spec = trial::Roomy(answer_.target ? answer_.target->spec : simgpu::Spec{});
          spec.model = &card;
          spec.capability = card.capability;
          other_generation =
              Try(command_, spec, absl::StrCat("with the ", std::string(card.title), "'s kernels"));
        }
        fits = other_generation ? Estimate(*other_generation, card) : Fits::kUnknown;
      }
      answer_.cards.push_back({&card, fits});
    }
  }

  const Command& command_;
  Answer answer_;
  trial::Trials trials_;
};

}  // namespace

Answer Inquire(const Command& command, const TrialOptions& options,
               const std::function<void(const Answer&)>& answered) {
  return Inquiry(command, options).Ask(answered);
}

}  // namespace gpuwatch::fit
