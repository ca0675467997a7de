#include "tools/fix/candidates.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "report/advice/advice.h"
#include "report/analysis/outlook.h"
#include "tools/fix/proposals.h"
#include "tools/trial/verdict.h"

namespace gpuwatch::fix {
namespace {

bool IsWaste(const Finding& finding) {
  return IsDeviceMistake(finding) || finding.standing.kind > Standing::kNeeded;
}

// A finding names only the largest of these.
void AddUnneeded(const Facts& facts, AdviceList& fixes) {
  for (const Pile& pile : facts.piles) {
    if (pile.owner && facts.Matters(pile.bytes, 0.03)) Append(fixes, AdviseOnPile(facts, pile));
  }
  for (const Owned& owned : facts.memory.owners) {
    const census::Owner* owner = owned.owner;
    if (owner && owner->dead && owner->origin == census::Origin::kVariable &&
        facts.Matters(owned.live.bytes, 0.03)) {
      const bool is_model = owner->part == census::ModelPart::kWeights;
      fixes.push_back(LetGo(facts, {owner}, is_model).Freeing(owned.live.bytes));
    }
  }
}

void AddSmallerPeak(const Situation& situation, const Facts& facts, AdviceList& fixes) {
  const auto matters = [&](Bytes bytes) { return 10 * bytes >= situation.needs; };
  const Bytes weights = situation.Part(Role::kWeights);
  const Bytes temporaries = situation.Part(Role::kOptimizerTemporaries);
  if (matters(situation.OfStep()) && facts.phase != Phase::kOptimizer && !facts.IsLoading()) {
    // This is all of the step, so the advice needn't allow for what it hasn't seen.
    const Bytes step = situation.OfStep() / (ExpectedPeak(facts) ? 1 : 2);
    const Bytes left = trial::SafeShare(situation.room) - situation.Fixed();
    Append(fixes, AdviseOnStep(facts, {step, std::max<Bytes>(left, 1)}));
  }
  if (matters(temporaries + situation.Part(Role::kOptimizerState))) {
    Append(fixes, AdviseOnOptimizer(facts, weights, temporaries));
  }
  if (matters(weights)) {
    Append(fixes, situation.TrainsMostWeights() ? AdviseOnGradients(facts)
                                                : AdviseOnWeights(facts, weights));
  }
}

bool SetsType(const Advice& fix) {
  return std::ranges::any_of(fix.keywords,
                             [](auto& pair) { return pair.first.ends_with("dtype"); });
}

// A position counts from the start of its line, which Python also takes a lone "\r" to end.
size_t OffsetOf(const std::string& text, Position position) {
  size_t offset = text.starts_with("\xef\xbb\xbf") ? 3 : 0;
  for (int line = 1; line < position.line; ++line) {
    const size_t end = text.find_first_of("\r\n", offset);
    if (end == std::string::npos) return end;
    offset = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return offset + position.column;
}

std::vector<TextEdit> EditsOf(const Patch& patch, const Draft& draft) {
  std::vector<TextEdit> edits;
  if (const auto text = patch.at ? draft.Text(patch.at->file) : std::nullopt) {
    for (const Edit& edit : patch.edits) {
      edits.push_back(
          {patch.at->file, OffsetOf(*text, edit.begin), OffsetOf(*text, edit.end), edit.text});
    }
  }
  return edits;
}

bool EditsFile(const Change& change) {
  return std::ranges::any_of(change.edits, [](auto& edit) { return edit.file != kCommandFile; });
}

}  // namespace

std::vector<Advice> AdviceFor(const Situation& situation) {
  AdviceList fixes;
  for (const Finding* finding : situation.findings) {
    if (IsWaste(*finding) && finding->cause != Cause::kFragmentation) Append(fixes, finding->fixes);
  }
  // Any other library's advice is all in its findings.
  const bool of_pytorch = situation.IsOfPyTorch();
  if (of_pytorch) {
    for (const auto& facts : situation.facts) AddUnneeded(*facts, fixes);
  }
  // It costs nothing, so it comes before all that does.
  if (of_pytorch && !situation.facts.empty() && situation.Gap() == 0 && !situation.leaks)
    fixes.push_back(WithExpandableSegments(situation.facts.front()->process));
  for (Advice& fix : fixes) fix.waste = true;
  if (of_pytorch && !situation.leaks) {
    for (const auto& facts : situation.facts) AddSmallerPeak(situation, *facts, fixes);
  }
  for (const Finding* finding : situation.findings) {
    if (finding->cause != Cause::kFragmentation || !of_pytorch) Append(fixes, finding->fixes);
  }
  std::set<std::string> given;
  std::erase_if(fixes, [&](const Advice& fix) {
    // Updates are lost in float16, which an error at loading can't know will follow.
    const bool loses_updates =
        SetsType(fix) && situation.TrainsMostWeights() && situation.furthest.capability < 80;
    const std::string place = fix.patch.at ? std::to_string(fix.patch.at->line) : "";
    return !fix.applies || loses_updates || !given.insert(fix.action + place).second;
  });
  return fixes;
}

Change ChangeOf(const Advice& fix) {
  Change change = {.title = fix.action,
                   .key = fix.action,
                   .effect = fix.effect == Effect::kUnknown ? Effect::kChangesResults : fix.effect,
                   .cost = fix.cost,
                   .package = fix.package,
                   .frees = fix.frees,
                   .waste = fix.waste,
                   .environment = fix.environment};
  if (fix.keywords.empty() && fix.patch.at)
    absl::StrAppend(&change.key, " in ", fix.patch.at->function);
  if (!fix.keywords.empty()) {
    change.title = python::Written(fix.keywords);
    change.key = fix.keywords.front().first + (fix.patch.at ? " in " + fix.patch.at->function : "");
  }
  return change;
}

int HarmOf(const Change& change) {
  const Effect effect = change.is_unknown ? Effect::kSame
                        : change.is_slow  ? std::max(change.effect, Effect::kRounding)
                                          : change.effect;
  const int among_equals = change.is_slow || change.last_resort ? 3
                           : change.waste                       ? 0
                                                                : 1 + EditsFile(change);
  return kRanksOfEffect * (static_cast<int>(effect) + static_cast<int>(change.is_drastic)) +
         among_equals;
}

std::vector<Change> CandidatesFor(const Situation& situation) {
  const std::vector<Advice> advice = AdviceFor(situation);
  std::vector<Change> changes;
  for (const Advice& fix : advice) {
    Change change = ChangeOf(fix);
    change.edits = EditsOf(fix.patch, situation.draft);
    // A number can't be followed by its fingerprint, so the proposals keep a detached tensor.
    if (std::ranges::any_of(change.edits,
                            [](auto& edit) { return edit.text.ends_with(".item()"); }))
      continue;
    change.last_resort = SetsType(fix) && situation.TrainsMostWeights();
    if (change.last_resort)
      change.cost = "Updates that are too small for 16 bits are lost, so watch the loss.";
    // The proposals try every number that may be a size, and their trials show what it really is.
    if (fix.patch.kind == Patch::kExpression && fix.effect == Effect::kChangesResults &&
        change.edits.size() == 1 && std::ranges::all_of(change.edits[0].text, absl::ascii_isdigit))
      continue;
    if (!change.edits.empty() || !change.environment.empty()) changes.push_back(std::move(change));
  }
  std::ranges::move(ProposalsFor(situation, advice), std::back_inserter(changes));
  for (Change& change : changes) {
    if (!change.condition.empty()) continue;
    change.condition =
        change.effect == Effect::kSame
            ? "nothing later relies on what is let go of, moved or computed again"
            : "the program's numbers can bear being computed in another order or type";
  }
  std::ranges::stable_sort(changes, {}, HarmOf);
  return changes;
}

}  // namespace gpuwatch::fix
