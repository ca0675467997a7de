#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/advice/advice.h"
#include "report/causes/causes.h"
#include "report/prose/words.h"

namespace gpuwatch {

std::optional<Claim> DataParallelGather(const Facts& facts) {
  // It must be a good part of the card's load, or the other cards are about as full.
  constexpr double kUnbalanced = 0.3;
  if (facts.now.request != Request::kTensor) return std::nullopt;
  const Site* gather = nullptr;
  Bytes size = facts.now.stack->Has(Tag::kGather) ? facts.now.requested : 0;
  for (const Site& site : facts.memory.sites) {
    if (site.layer != Layer::kTensor || site.history.samples.empty() ||
        site.history.samples.back().largest <= size || !site.stack->Has(Tag::kGather)) {
      continue;
    }
    gather = &site;
    size = site.history.samples.back().largest;
  }
  if (size == 0) return std::nullopt;
  // The loss and its backward pass make more tensors of the outputs' size.
  const Blocks blocks = facts.BlocksWhere([&](const capture::Block& block) {
    return gather && block.tick >= gather->last_tick && AreAlike(block.bytes, size);
  });
  const bool request = AreAlike(facts.now.requested, size);
  const Bytes bytes = Total(blocks) + (request ? size : 0);
  if (!facts.Matters(bytes, kUnbalanced)) return std::nullopt;

  const Stack* stack = gather ? gather->stack : facts.now.stack;
  const auto loss = std::ranges::find(blocks, Phase::kOther,
                                      [&](auto* block) { return facts.phases[block->site]; });
  const bool trainer = facts.framework == Framework::kTrainer;
  return Claim{
      {.cause = Cause::kDataParallelGather,
       .summary = "DataParallel gathers every GPU's outputs on this one.",
       .stack = stack,
       .change = loss == blocks.end() ? nullptr : facts.memory.sites[(*loss)->site].stack->user,
       .evidence = {absl::StrFormat(
           "The gathered outputs take %s. With the tensors of that size that are made from them, "
           "this GPU alone had asked for %s.",
           Size(size), Size(bytes))},
       .fixes =
           {Advice{"compute the loss inside the model's forward(), and return only the loss",
                   "so that each GPU does its own part; then call backward() on the mean of the "
                   "result",
                   kRounding}
                .If(!trainer),
            {absl::StrFormat("torchrun --nproc-per-node %d", facts.process.gpus.size()),
             absl::StrCat("in place of python, ", trainer ? "" : "with DistributedDataParallel, ",
                          "so that each GPU keeps its own outputs and loss")}}},
      Standing::kAvoidable,
      blocks,
      request};
}

}  // namespace gpuwatch
