#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {

std::optional<Finding> GrowingTensor(const Oom& oom) {
  const auto parts = oom.Growing([](const Growth& part) {
    const Stack& stack = *part.site->stack;
    return part.replaces &&
           (IsKvCache(stack) || !IsEvaluating(stack) || part.site->layer != Layer::kTensor);
  });
  const Growth pile = Sum(parts);
  const Bytes request = oom.RequestAt(parts);
  if (parts.empty() || !oom.Matters(pile.bytes + request)) return std::nullopt;

  const bool tensors = pile.site->layer == Layer::kTensor;
  Finding finding = {
      .cause = "growing-tensor",
      .stack = pile.site->stack,
      .evidence = {absl::StrFormat("%s grew by %s a step since step %d, to %s.",
                                   Count(pile.count, tensors ? "tensor" : "buffer"),
                                   Size(pile.per_step), pile.since_step, Size(pile.size))},
      // Each larger copy leaves its predecessor's segment idle.
      .weight = oom.WeightOfWaste(pile.bytes + request + oom.card.breakdown.cache)};
  if (IsKvCache(*finding.stack)) {
    finding.summary =
        "the context length has outgrown the GPU: the KV cache grows with every token.";
    finding.fixes = {{"generate fewer tokens, or fewer sequences at once",
                      "the cache is in proportion to the batch size times the context length"}};
    if (finding.stack->In("/transformers/")) {
      finding.fixes.push_back({"model.generate(..., cache_implementation=\"offloaded\")",
                               "which keeps the cache in host memory, and is slower"});
    }
    finding.wont_help = "torch.cuda.empty_cache()";
    return finding;
  }
  finding.summary = absl::StrCat("a ", tensors ? "tensor" : "buffer",
                                 " is replaced by a larger copy in every step.");
  finding.evidence.emplace_back("The old one and the new one must fit together.");
  if (tensors) {
    finding.fixes = {{"append piece.detach().cpu() to a list, and torch.cat it once after the loop",
                      "which fills host memory instead"},
                     {"make the whole tensor once with torch.empty, and fill in its slices",
                      "if it fits on the GPU once"}};
    finding.wont_help = "a smaller batch, torch.cuda.empty_cache()";
  } else {
    finding.fixes = {{"collect the pieces in host memory, or allocate the final size once"}};
  }
  return finding;
}

}  // namespace gpuwatch
