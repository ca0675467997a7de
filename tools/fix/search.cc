#include "tools/fix/search.h"

#include <iostream>
#include <set>

#include "absl/strings/str_cat.h"
#include "interpose/base/clock.h"
#include "report/prose/words.h"
#include "report/symbols/credentials.h"
#include "tools/fix/candidates.h"
#include "tools/fix/comparisons.h"
#include "tools/fix/guesses.h"
#include "tools/fix/last_run.h"
#include "tools/fix/off_limits.h"
#include "tools/fix/runner.h"
#include "tools/launch/installation.h"
#include "tools/trial/patience.h"

namespace gpuwatch::fix {
namespace {

using trial::Ending;
using trial::Measurement;

constexpr size_t kMostChangesTried = 24;
// Of fit's patience, for the whole search.
constexpr Millis kPatiences = 10;
// A leak counts as gone once this many times less of it is left.
constexpr Bytes kLeakGone = 8;

const Finding* MistakeIn(const Measurement& run) {
  const auto found = std::ranges::find_if(run.run->findings, IsDeviceMistake);
  return found == run.run->findings.end() ? nullptr : &*found;
}

bool WouldFillCard(const Measurement& run) { return run.growth && run.ending == Ending::kTimeUp; }

// How much of its run a program had done when it came to fill the card.
double ShareBeforeFull(const Measurement& run) {
  const trial::ProcessReads& reads = run.seen.reads;
  return run.peak ? static_cast<double>(reads.time) / static_cast<double>(reads.end) : 0;
}

std::string Short(const std::string& whole) {
  constexpr size_t kLongest = 44;
  const std::string title = MaskCredentials(whole);
  return title.size() > kLongest ? title.substr(0, kLongest - 3) + "..." : title;
}

std::string TitleWith(const Change& change) { return "trying " + Short(change.title) + ", "; }

class Searcher {
 public:
  Searcher(const Command& command, const TrialOptions& options, trial::Target target, bool unsafe)
      : outcome_(command, std::move(target)), runner_(options, outcome_.target), unsafe_(unsafe) {}

  Outcome Run() {
    outcome_.last = outcome_.first = runner_.OnCard(draft(), "as it is, ");
    CompareWithLastRun(outcome_);
    if (FindTrouble()) {
      if (outcome_.first.ending == Ending::kOutOfMemory)
        outcome_.spilling = runner_.TrySpilling(draft());
      while (!outcome_.is_enough && CanGoOn() && TakeNextChange()) {
      }
      const bool kept_several = std::ranges::count_if(outcome_.tried, &Tried::kept) > 1;
      if (outcome_.is_enough) DropNeedless();
      JudgeAll(kept_several);
      Conclude();
    }
    outcome_.runs = runner_.runs();
    outcome_.was_interrupted = trial::Interruption() != 0;
    return std::move(outcome_);
  }

 private:
  Draft& draft() { return outcome_.draft; }

  // A change that saved nothing is retried after every three that are kept, since the peak moves.
  [[nodiscard]] std::string Round() const {
    return std::to_string(outcome_.draft.changes().size() / 3);
  }

  [[nodiscard]] bool CanGoOn() const {
    return trial::Interruption() == 0 && outcome_.tried.size() < kMostChangesTried &&
           Now() < deadline_;
  }

  Situation SituationNow() {
    const Measurement& furthest = runner_.Furthest(draft());
    const Measurement* on_card = runner_.MadeOnCard(draft());
    if (!on_card && !furthest.peak) on_card = &runner_.OnCard(draft(), "so far, ");
    const bool only_leaks =
        on_card && on_card->ending != Ending::kOutOfMemory && StillLeaks(*on_card);
    if (only_leaks) on_card = &runner_.OnSmallerCard(draft(), *on_card);
    Situation situation(draft(), outcome_.target, on_card, runner_.Furthest(draft()));
    situation.leaks = situation.leaks || only_leaks;
    return situation;
  }

  // Gives whether there is something to fix, and enough is known to check a change against.
  bool FindTrouble() {
    const Measurement& first = outcome_.first;
    const Finding* mistake = MistakeIn(first);
    means_cpu_ = mistake && mistake->cause == Cause::kGpuUsedWhenDisabled;
    const bool is_trusted = first.ending != Ending::kInterrupted && first.notes.unsupported.empty();
    if (is_trusted && first.ending == Ending::kOutOfMemory) {
      const Measurement& roomy = outcome_.last = runner_.OnRoomyCard(draft(), "as it is, ");
      if (const std::string why = WhyUnreliable(roomy); !why.empty()) {
        outcome_.reason = "memory ran out, and on a larger card " + why;
        return false;
      }
      // Its models ran on the CPU even with room, so it has no use for the GPU.
      means_cpu_ = means_cpu_ || (!roomy.model_ran && !ConductOf(roomy).models.empty());
      if (!trial::FillsAnyCard(roomy) && roomy.ending != Ending::kOutOfMemory) {
        outcome_.needs_before = roomy.Fullest().needs();
        outcome_.needs_more = roomy.ending == Ending::kTimeUp;
        outcome_.card_for_original = SmallestCardFor(roomy);
      }
      return true;
    }
    if (WhyUnreliable(first).empty()) outcome_.needs_before = first.Fullest().needs();
    if (is_trusted && mistake) outcome_.mistake = mistake->summary;
    if (is_trusted && (mistake || WouldFillCard(first))) return true;
    outcome_.reason = WhyUnreliable(first);
    if (outcome_.reason.empty() && first.ReachedItsEnd()) {
      outcome_.result = Result::kFitsAlready;
    } else if (outcome_.reason.empty()) {
      outcome_.reason = "so far it fits, but " + first.WhatWasMissed();
    }
    return false;
  }

  [[nodiscard]] std::string WhyFailed(const Measurement& run) const {
    if (run.gpus.empty() && means_cpu_ && run.ending != Ending::kFailed &&
        run.ending != Ending::kInterrupted)
      return "";
    if (run.ending == Ending::kFailed && !run.last_lines.empty() && run.notes.unsupported.empty()) {
      return "the program then failed: " + run.last_lines.back();
    }
    return WhyUnreliable(run);
  }

  [[nodiscard]] bool StillLeaks(const Measurement& run) const {
    return WouldFillCard(run) || (leak_ > 0 && kLeakGone * run.late_rise > leak_);
  }

  // For a trial on the card.
  [[nodiscard]] bool IsEnough(const Measurement& run) const {
    const Finding* mistake = MistakeIn(run);
    const Finding* earlier = MistakeIn(outcome_.first);
    // A mistake that was there before, beside a lack of memory, is not this search's to cure.
    const bool is_aside = mistake && earlier && mistake->cause == earlier->cause &&
                          outcome_.mistake.empty() && !earlier->explains_oom;
    return WhyFailed(run).empty() && run.ending != Ending::kOutOfMemory && run.errors_caught == 0 &&
           !StillLeaks(run) && (!mistake || is_aside);
  }

  [[nodiscard]] bool MayFit(const Measurement& roomy) const {
    return !StillLeaks(roomy) && trial::VerdictOf(roomy, outcome_.target) != trial::Fits::kNo;
  }

  // A trial on the card settles the matter if it ends well, but shows little if it doesn't.
  const Measurement& Measure(const Draft& next, const Change& change, const Situation& now) {
    const std::string title = TitleWith(change);
    const bool is_hopeful = change.frees
                                ? *change.frees >= now.Gap()
                                : now.Gap() == 0 || (outcome_.tried.empty() && change.waste);
    if (is_hopeful || !outcome_.needs_before) {
      const Measurement& run = runner_.OnCard(next, title);
      if (run.ending != Ending::kOutOfMemory || trial::Interruption() != 0) return run;
    }
    return runner_.OnRoomyCard(next, title);
  }

  [[nodiscard]] static bool Helps(const Measurement& after, const Situation& now, Bytes saves) {
    const Measurement& before = now.furthest;
    if (now.leaks) return 10 * after.late_rise < 9 * before.late_rise;
    // Two parts of a program may need as much as each other, so mending one leaves the peak alone.
    return 50 * saves >= now.needs || (now.Gap() > 0 && 4 * saves >= now.Gap()) ||
           (before.peak && saves >= 0 && ShareBeforeFull(after) > ShareBeforeFull(before) + 0.05);
  }

  // Sets the change's effect, and `why` if it is to be rejected.
  void Weigh(const Draft& next, const Conduct& after, Tried& tried) {
    Change& change = tried.change;
    // A later value is judged from the program's own.
    const Draft without = next.Without(change.key);
    const bool is_known = change.kind == Change::kKnown;
    const bool may_keep_results = change.effect != Effect::kChangesResults || !is_known;
    const Conduct& before = before_.at(change.key);
    const std::string unwanted = WhyUnwanted(change, before, after);
    tried.evidence = runner_.Compare(without, next, may_keep_results && unwanted.empty());
    const Evidence& evidence = tried.evidence;
    change.is_unknown = false;
    change.effect = evidence.effect == Effect::kUnchecked
                        ? std::max(evidence.effect, tried.expected)
                        : evidence.effect;
    if (change.effect <= Effect::kRounding) return;
    const bool has_failed = is_known && tried.expected <= Effect::kRounding &&
                            (evidence.effect == Effect::kChangesResults
                                 ? change.waste || evidence.method != Evidence::kFingerprints
                                 : change.waste && tried.expected == Effect::kSame &&
                                       evidence.differing.contains(kWeights));
    const std::string drastic = WhyDrastic(change, before, after);
    change.is_drastic = !drastic.empty();
    if (!unwanted.empty()) {
      tried.why = unwanted;
    } else if (has_failed) {
      tried.why = evidence.effect == Effect::kUnchecked ? "the weights then learn in another way"
                                                        : "it changes the results";
    } else if (change.is_drastic && !unsafe_) {
      tried.why = drastic + ", which only --unsafe allows";
    }
  }

  // Whether its trials have shown it to be worse than the next change is expected to be.
  static bool MustWait(const Tried& tried, int next_harm) {
    Change change = tried.change;
    // Where nothing speaks against it, the next one would most likely go unchecked too.
    const bool is_suspect = tried.expected == Effect::kSame && !tried.evidence.differing.empty();
    if (change.effect == Effect::kUnchecked && !is_suspect) change.effect = tried.expected;
    return HarmOf(change) / kRanksOfEffect > next_harm / kRanksOfEffect;
  }

  // Gives whether the change was kept. One that proves more harmful than expected waits for its
  // turn.
  bool Try(const Change& planned, const Draft& next, const Situation& now, int next_harm) {
    const Measurement& run = Measure(next, planned, now);
    if (run.ending == Ending::kInterrupted) return false;
    const auto waited = waiting_.find(planned.title);
    Tried tried = {.change = planned,
                   .why = WhyFailed(run),
                   .expected = waited == waiting_.end() ? planned.effect : waited->second.expected};
    const Change& change = tried.change;
    tried.change.effect = tried.expected;
    if (tried.why.empty() && run.ending == Ending::kOutOfMemory)
      tried.why = "it needs more than any card has";
    if (tried.why.empty()) {
      tried.needs = run.Fullest().needs();
      tried.saves = outcome_.needs_before ? now.needs - *tried.needs : 0;
    }
    const bool is_later_value = std::ranges::count(draft().changes(), change.key, &Change::key) > 0;
    if (!is_later_value) before_.insert_or_assign(change.key, now.conduct);
    bool helps = tried.why.empty() && Helps(run, now, tried.saves);
    bool is_enough = tried.why.empty() && (runner_.MadeOnCard(next) || MayFit(run)) &&
                     IsEnough(runner_.OnCard(next, TitleWith(change)));
    if (helps || is_enough) {
      Weigh(next, ConductOf(run), tried);
      if (trial::Interruption() != 0) return false;
      if (!tried.why.empty()) helps = is_enough = false;
      if (tried.why.empty() && MustWait(tried, next_harm)) {
        waiting_[change.title] = tried;
        return false;
      }
    } else if (change.effect < Effect::kUnchecked) {
      tried.change.effect = Effect::kUnchecked;
    }
    tried.kept = is_enough || helps;
    // One that saved nothing may yet do so, once another part of the program is the peak.
    const bool may_help_later = tried.why.empty() && !tried.kept;
    done_.insert(change.title + (may_help_later ? Round() : ""));
    if (tried.why.empty()) {
      tried.why = is_enough ? "the program then fits"
                  : helps
                      ? StillLeaks(run) ? "it only slows the leak" : "it helps, but isn't enough"
                  : now.is_short ? "it saves too little"
                                 : "the mistake is still there";
    }
    if (tried.kept && is_later_value) tried.saves += outcome_.TrialOf(change).saves;
    outcome_.tried.push_back(tried);
    if (!tried.kept) return false;
    draft() = next;
    draft().Revise(change);
    outcome_.is_enough = is_enough;
    return true;
  }

  // Gives whether one was kept.
  bool TakeNextChange() {
    const Situation now = SituationNow();
    if (draft().changes().empty() && now.leaks) leak_ = now.furthest.late_rise;
    std::vector<Change> changes = CandidatesFor(now);
    while (CanGoOn()) {
      std::erase_if(changes, [&](const Change& change) { return !IsWorthTrying(change, now); });
      for (Change& change : changes) {
        if (const auto waited = waiting_.find(change.title); waited != waiting_.end()) {
          change.effect = waited->second.change.effect;
          change.is_unknown = false;
          change.is_drastic = waited->second.change.is_drastic;
        }
      }
      if (changes.empty()) break;
      std::ranges::stable_sort(changes, {}, HarmOf);
      const auto next = draft().With(changes.front());
      if (!next) done_.insert(changes.front().title);
      const int next_harm = changes.size() > 1 ? HarmOf(changes[1]) : INT_MAX;
      if (next && Try(changes.front(), *next, now, next_harm)) return true;
    }
    NoteWhatIsLeft(now);
    return false;
  }

  bool IsWorthTrying(const Change& change, const Situation& now) {
    if (const auto advice = AdviceInPlaceOf(change, now)) {
      if (std::ranges::count(outcome_.untried, advice->action, &Advice::action) == 0) {
        outcome_.untried.push_back(*advice);
      }
      return false;
    }
    if (!change.package.empty() && !now.conduct.HasPackage(change.package)) {
      if (done_.insert(change.title).second) {
        outcome_.untried.push_back({.action = change.title,
                                    .detail = "which needs: pip install " + change.package,
                                    .effect = change.effect,
                                    .package = change.package});
      }
      return false;
    }
    const bool is_slight =
        change.frees && 50 * *change.frees < now.needs && 4 * *change.frees < now.Gap();
    return !is_slight && !done_.contains(change.title) && !done_.contains(change.title + Round());
  }

  void NoteWhatIsLeft(const Situation& now) {
    std::vector<const Finding*> findings = now.findings;
    for (const Finding& finding : outcome_.first.run->findings) findings.push_back(&finding);
    if (!findings.empty()) outcome_.why = findings.front()->summary;
    for (const Finding* finding : findings) {
      for (const Advice& fix : finding->fixes) {
        const bool is_prose = fix.patch.edits.empty() && fix.environment.empty();
        const bool is_known = std::ranges::count(outcome_.untried, fix.action, &Advice::action) > 0;
        if (is_prose && !is_known && !done_.contains(ChangeOf(fix).title) &&
            !fix.action.starts_with("gpuwatch ")) {
          outcome_.untried.push_back({fix.action, fix.detail, fix.effect});
        }
      }
    }
  }

  // The last one was needed with all the others, so it is with fewer. The most harmful go first.
  void DropNeedless() {
    std::vector<Change> earlier = draft().changes();
    std::erase_if(earlier, [&](const Change& change) {
      return change.key == outcome_.tried.back().change.key;
    });
    std::ranges::stable_sort(earlier, std::greater(), HarmOf);
    for (const Change& change : earlier) {
      if (trial::Interruption() != 0) return;
      const Draft fewer = draft().Without(change.key);
      if (!IsEnough(runner_.OnCard(fewer, "without " + Short(change.title) + ", "))) continue;
      draft() = fewer;
      for (Tried& tried : outcome_.tried) {
        if (tried.kept && tried.change.key == change.key) {
          tried.kept = false;
          tried.why = "the other changes make it needless";
        }
      }
    }
  }

  // The changes together are judged against the unchanged program, and are no better than any one.
  void JudgeAll(bool kept_several) {
    const Effect worst = draft().WorstEffect();
    for (const Change& change : draft().changes()) {
      if (change.effect == worst) outcome_.evidence = outcome_.TrialOf(change).evidence;
    }
    outcome_.evidence.effect = worst;
    if (!kept_several || worst > Effect::kRounding) return;
    outcome_.evidence =
        runner_.Compare(Draft(draft().OriginalCommand()), draft(), /*may_run=*/true);
    if (draft().changes().size() == 1) {
      Tried& only =
          *std::ranges::find_if(outcome_.tried.rbegin(), outcome_.tried.rend(), &Tried::kept);
      only.evidence = outcome_.evidence;
      only.change.effect = outcome_.evidence.effect;
    }
  }

  void Conclude() {
    outcome_.last = runner_.Furthest(draft());
    for (Tried& tried : outcome_.tried) {
      if (!tried.kept) continue;
      tried.kept = &tried == &outcome_.TrialOf(tried.change);
      if (!tried.kept) tried.why = "a later value took its place";
      // Its first trial may have had other changes in it, which have been dropped since.
      if (tried.kept && draft().changes().size() == 1 && outcome_.needs_before) {
        tried.needs = outcome_.last.Fullest().needs();
        tried.saves = *outcome_.needs_before - *tried.needs;
      }
      if (tried.kept && outcome_.is_enough)
        tried.why = draft().changes().size() > 1 ? "it is needed, with the others" : "it is enough";
    }
    for (auto& [title, waiting] : waiting_) {
      if (done_.contains(title)) continue;
      waiting.why = "its trial showed more harm than was expected, so others came first";
      outcome_.tried.push_back(waiting);
    }
    if (outcome_.is_enough && outcome_.last.ReachedItsEnd()) {
      outcome_.result = Result::kFixed;
    } else if (outcome_.is_enough) {
      outcome_.reason = "so far the changes are enough, but " + outcome_.last.WhatWasMissed();
    } else if (trial::Interruption() != 0) {
      outcome_.reason = "it was interrupted";
    } else {
      outcome_.result = Result::kNotFixed;
    }
  }

  Outcome outcome_;
  Runner runner_;
  bool unsafe_;
  Millis deadline_ = Now() + kPatiences * trial::UsualPatience();
  std::set<std::string> done_;             // the titles of changes that need no other trial
  std::map<std::string, Tried> waiting_;   // by title, where a trial has shown a worse effect
  std::map<std::string, Conduct> before_;  // by key, before the first change that was kept
  Bytes leak_ = 0;                         // the late rise of the unchanged program, if it leaks
  bool means_cpu_ = false;
};

}  // namespace

const Tried& Outcome::TrialOf(const Change& change) const {
  return *std::find_if(tried.rbegin(), tried.rend(),
                       [&](const Tried& one) { return one.kept && one.change.key == change.key; });
}

Outcome Search(const Command& command, const TrialOptions& options, bool unsafe) {
  auto target = trial::FindWholeTarget(options.gpu);
  if (!target) {
    throw std::runtime_error(
        "no GPU is to be seen here, so name a card before the command, as in: gpuwatch fix --gpu "
        "t4 python train.py. It may be a size such as 24GiB, or one of " +
        CardNames());
  }
  LibraryPath();  // throws now, and not in each trial, if gpuwatch isn't whole
  std::cerr << "gpuwatch: trying changes on a simulated GPU. The trials don't change your files.\n";
  return Searcher(command, options, std::move(*target), unsafe).Run();
}

}  // namespace gpuwatch::fix
