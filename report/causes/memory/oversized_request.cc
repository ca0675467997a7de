#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

bool Named(const Stack& stack, std::initializer_list<std::string_view> parts) {
  // Only the innermost few: a whole model may sit under a function called "loss".
  const auto python = std::ranges::find(stack.frames, false, &Frame::native);
  return std::any_of(python, python + std::min<ptrdiff_t>(stack.frames.end() - python, 4),
                     [&](const Frame* frame) {
                       const std::string name = absl::AsciiStrToLower(
                           frame->qualified_name.empty() ? frame->function : frame->qualified_name);
                       return std::ranges::any_of(
                           parts, [&](auto part) { return name.find(part) != std::string::npos; });
                     });
}

void Advise(const Oom& oom, Finding& finding) {
  const Stack& stack = *finding.stack;
  if (oom.failure.request != Request::kTensor) {
    finding.fixes = {{"check the size that this line works out",
                      "for a wrong unit, an overflow or a negative count"},
                     {"work through the data in pieces"}};
    return;
  }
  if (Named(stack, {"attention", "attn"}) ||
      LineHas(stack.user, {"q @ k", "query @ key", "(q, k", "attn"})) {
    finding.evidence.emplace_back(
        "It was made in attention, whose scores grow with the square of the sequence length.");
    finding.fixes.push_back({stack.In("/transformers/")
                                 ? "from_pretrained(..., attn_implementation=\"sdpa\")"
                                 : "torch.nn.functional.scaled_dot_product_attention(q, k, v)",
                             "whose fused kernels never store the scores"});
    finding.fixes.push_back({"use shorter sequences, or fewer at once"});
  } else if (Named(stack, {"cross_entropy", "log_softmax"}) ||
             LineHas(stack.user, {"logits =", "lm_head"})) {
    finding.evidence.emplace_back(
        "It was made for the logits: a score for each class, for each token of the batch.");
    finding.fixes.push_back({"use shorter sequences, or fewer at once"});
  } else if (!stack.library && LineHas(stack.user, {"None]", "None,", "unsqueeze(", "cdist("})) {
    finding.evidence.emplace_back(
        "The line broadcasts, so the result has an entry for every pair.");
    finding.fixes.push_back(
        {"work through the rows in chunks: for part in x.split(n)", "which gives the same result"});
  } else if (IsDataMove(stack) && oom.steps.recent.empty()) {
    finding.fixes.push_back(kMoveInBatches);
  }
  finding.fixes.push_back(
      {"print the shapes on this line",
       "one may be far larger than you meant; if not, work through the data in pieces"});
}

}  // namespace

std::optional<Finding> OversizedRequest(const Oom& oom) {
  const Failure& failure = oom.failure;
  if (failure.request != Request::kTensor && failure.request != Request::kDevice)
    return std::nullopt;
  const bool beyond_card = failure.requested > oom.card.gpu.total;
  // These have causes of their own.
  const bool grows = oom.RequestAt(oom.growth) > 0 || failure.stack->Find(IsTrainerJoin);
  const bool model = oom.phase == Phase::kWeights || oom.phase == Phase::kOptimizer ||
                     oom.phase == Phase::kCheckpointLoad;
  if (model || (grows && !beyond_card)) return std::nullopt;

  const uint64_t step_start = oom.steps.recent.empty() ? UINT64_MAX : oom.steps.current_start();
  const Bytes lasting = Total(
      oom.BlocksWhere([&](const capture::Block& block, Phase) { return block.tick < step_start; }));
  // Other processes are another cause, so their share counts as room.
  const Bytes room = oom.Room() + oom.card.breakdown.other_processes - lasting;
  const bool known = oom.card.free_known && oom.card.sight == Sight::kClear;
  if (!beyond_card && (failure.requested <= (known ? room : oom.card.gpu.total - lasting) ||
                       oom.Share(failure.requested) < 0.3)) {
    return std::nullopt;
  }
  Finding finding = {
      .cause = "oversized-request",
      .summary = absl::StrFormat(
          "this line asks for %s at once, which %s.", Size(failure.requested),
          beyond_card ? "is more than the whole card" : "can't fit beside what the program keeps"),
      .stack = failure.stack,
      .evidence = {absl::StrFormat(
          "The card has %s%s.", Size(oom.card.gpu.total),
          lasting == 0 ? ""
                       : absl::StrCat(", and ", Size(lasting), " of it holds what was made ",
                                      oom.steps.recent.empty() ? "earlier" : "before this step"))},
      .wont_help = failure.request == Request::kTensor ? "torch.cuda.empty_cache()" : "",
      .weight = beyond_card ? 4 : oom.Share(failure.requested)};
  if (const std::string unusual = UnusualStep(oom); !unusual.empty())
    finding.evidence.push_back(unusual);
  Advise(oom, finding);
  return finding;
}

}  // namespace gpuwatch
