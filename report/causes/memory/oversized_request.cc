#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/advice/advice.h"
#include "report/causes/causes.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

// A smaller request is one of many in a step that is too big as a whole.
constexpr double kLargeRequest = 0.3;

const char* Explanation(RequestKind kind) {
  switch (kind) {
    case RequestKind::kAttentionScores:
      return "It has the shape of attention's scores, which grow with the square of the sequence "
             "length.";
    case RequestKind::kLogits:
      return "It was made for the logits: a score for each class, for each token or example.";
    case RequestKind::kEveryPair:
      return "The operation broadcasts or multiplies smaller inputs, so its result has an entry "
             "for every pair.";
    case RequestKind::kFourierWorkspace:
      return "It is the workspace of the Fourier transform, and no tensor of the program's own.";
    case RequestKind::kBuffer:
    case RequestKind::kData:
    case RequestKind::kOther:
      break;
  }
  return nullptr;
}

}  // namespace

std::optional<Claim> OversizedRequest(const Facts& facts) {
  if (!facts.failure || facts.IsOfCompiledCall()) return std::nullopt;
  const Failure& failure = *facts.failure;
  if (failure.request != Request::kTensor && failure.request != Request::kDevice)
    return std::nullopt;
  const bool beyond_card = failure.requested > facts.card.gpu.total;
  // These have causes of their own.
  const bool grows = Sum(facts.piles).has_request || failure.stack->Has(Tag::kJoinsOutputs);
  const bool of_model = facts.phase == Phase::kWeights || facts.IsUpdating() ||
                        facts.phase == Phase::kCheckpointLoad || facts.IsUpcasting();
  // A workspace is given back at once, so it is no part of what its line piles up.
  const RequestKind kind = KindOfRequest(facts);
  if (of_model || (grows && !beyond_card && kind != RequestKind::kFourierWorkspace))
    return std::nullopt;

  const Blocks step = facts.BlocksOfStep();
  const Bytes lasting =
      Total(facts.BlocksWhere([](const capture::Block&) { return true; })) - Total(step);
  // Other processes are another cause, so their share counts as room.
  const Bytes room = facts.Room() + facts.card.breakdown.other_processes - lasting;
  const bool known = facts.card.free_known && facts.card.visibility == Visibility::kFull;
  if (!beyond_card && (failure.requested <= (known ? room : facts.card.gpu.total - lasting) ||
                       facts.Share(failure.requested) < kLargeRequest)) {
    return std::nullopt;
  }
  Finding finding = {
      .cause = Cause::kOversizedRequest,
      .summary = absl::StrFormat(
          "this line asks for %s at once, which %s.", Size(failure.requested),
          beyond_card ? "is more than the whole card" : "can't fit beside what the program keeps"),
      .stack = failure.stack,
      .evidence = {absl::StrFormat(
          "The card has %s%s.", Size(facts.card.gpu.total),
          lasting == 0
              ? ""
              : absl::StrCat(", and ", Size(lasting), " of it holds what was made ",
                             facts.steps.recent.empty() ? "earlier" : "before this step"))},
      .fixes = AdviseOnRequest(facts),
      .wont_help = failure.request == Request::kTensor ? "torch.cuda.empty_cache()" : ""};
  if (const auto unusual = FindUnusualStep(facts))
    finding.evidence.push_back(Describe(facts, *unusual));
  if (const std::string work(NameOfWork(*failure.stack)); !work.empty()) {
    finding.evidence.push_back("It was asked for in " + work + ".");
  }
  if (const char* why = Explanation(kind)) finding.evidence.emplace_back(why);
  return Claim{finding, beyond_card ? Standing::kDecisive : Standing::kNeeded, step,
               /*request=*/true};
}

}  // namespace gpuwatch
