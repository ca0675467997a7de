#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/advice/places.h"
#include "report/causes/causes.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

void DescribeKvCache(const Facts& facts, Finding& finding) {
  const Program& program = facts.program;
  const Stack& stack = *finding.stack;
  finding.summary =
      stack.Has(Tag::kKvCache)
          ? "the context length has outgrown the GPU: the KV cache grows with every token."
          : "tensors inside the model get longer with every call, as a decoder's KV cache does "
            "when "
            "the context length grows.";
  const auto input = facts.census ? facts.census->call.input_shape : std::vector<int64_t>{};
  const auto call = python::CallAt(CallingLine(stack), {"generate"});
  finding.fixes = {
      Advice{"run fewer sequences at once",
             "since the cache is in proportion to the batch size times the context length",
             kRounding}
          .If(input.empty() || input[0] > program.beams),
      WithKeywords("generate(..., ", call, {{"cache_implementation", "\"offloaded\""}},
                   "which keeps the cache in host memory, and is slower", kSame)
          .If(stack.Has(Tag::kGenerates) && program.can_offload_cache && !program.offloads_cache),
      WithKeywords("generate(..., ", call, {{"num_beams", "1"}},
                   "since each beam has a cache of its own; the text changes", kChangesResults)
          .If(program.beams > 1),
      {"generate fewer tokens, or drop the oldest part of the context", "", kChangesResults}};
}

void DescribeCopying(const Pile& pile, Finding& finding) {
  const bool tensors = pile.site->layer == Layer::kTensor;
  finding.summary = absl::StrCat(pile.owner ? Quoted(*pile.owner)
                                 : tensors  ? "a tensor"
                                            : "a buffer",
                                 " is replaced by a larger copy in every step.");
  finding.evidence.emplace_back("The old one and the new one must fit together.");
  if (tensors) {
    finding.fixes = {{"append piece.detach().cpu() to a list, and torch.cat it once after the loop",
                      "which fills host memory instead", kSame},
                     {"make the whole tensor once with torch.empty, and fill in its slices",
                      "if it fits on the GPU once", kSame}};
  } else {
    finding.fixes = {{"collect the pieces in host memory, or allocate the final size once"}};
  }
}

}  // namespace

std::optional<Claim> GrowingTensor(const Facts& facts) {
  const auto piles = facts.PilesWhere([](const Pile& pile) { return pile.replaces; });
  const Pile pile = Sum(piles);
  // While there is room, a cache that grows is only a text being generated.
  if (pile.is_kv_cache && !facts.IsShort()) return std::nullopt;
  if (piles.empty() || !facts.Matters(pile.bytes + (pile.has_request ? facts.now.requested : 0))) {
    return std::nullopt;
  }
  const bool tensors = pile.site->layer == Layer::kTensor;
  Finding finding = {
      .cause = Cause::kGrowingTensor,
      .stack = pile.site->stack,
      .owner = pile.owner ? pile.owner->path : "",
      .evidence = {absl::StrFormat("%s grew by %s a step since step %d, to %s.",
                                   Count(pile.count, tensors ? facts.pool.tensor : "buffer"),
                                   Size(pile.per_step), pile.since_step, Size(pile.size))},
      .wont_help = tensors ? "torch.cuda.empty_cache()" : ""};
  pile.is_kv_cache ? DescribeKvCache(facts, finding) : DescribeCopying(pile, finding);
  // Each larger copy leaves its predecessor's segment idle.
  return Claim{finding, Standing::kAvoidable, pile.blocks, pile.has_request, /*cache=*/true};
}

}  // namespace gpuwatch
