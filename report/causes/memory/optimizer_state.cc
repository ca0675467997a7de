#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/analysis/roles.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {

std::optional<Finding> OptimizerState(const Oom& oom) {
  const auto of_role = [&](Role role) {
    return oom.BlocksWhere([&](const capture::Block& block, Phase) {
      return oom.memory.sites[block.site].role == role;
    });
  };
  const Blocks state = of_role(Role::kOptimizerState);
  const Blocks temporaries = of_role(Role::kOptimizerTemporaries);
  const bool failed_here = oom.phase == Phase::kOptimizer;
  const Bytes bytes = Total(state) + Total(temporaries) + (failed_here ? oom.failure.requested : 0);
  // Where the floor is rising, the optimizer is only the unlucky one.
  const bool unlucky = oom.steps.number > 2 && oom.Matters(Sum(oom.growth).bytes, 0.1);
  if (unlucky || !oom.Matters(bytes, failed_here ? 0.01 : 0.25)) return std::nullopt;
  const Bytes weights = Total(oom.BlocksIn(Phase::kWeights));
  const Bytes gradients = Total(oom.BlocksIn(Phase::kBackward));
  if (failed_here && !oom.Matters(bytes + weights + gradients, 0.5)) return std::nullopt;

  const bool building =
      failed_here && RoleOf({.stack = oom.failure.stack}, oom.steps) == Role::kOptimizerState;
  const bool by_temporaries = failed_here && !building;
  Finding finding = {.cause = "optimizer-state",
                     .summary = by_temporaries
                                    ? "the optimizer's step makes working copies of the weights."
                                    : "the optimizer keeps its own tensors for every weight.",
                     .stack = failed_here ? oom.failure.stack : oom.MainStack(state),
                     .wont_help = failed_here ? "a smaller batch, gradient checkpointing" : "",
                     .weight = oom.Share(bytes + (failed_here ? weights + gradients : 0))};
  finding.evidence = {absl::StrCat("Its lasting state takes ", Size(Total(state)),
                                   building ? " so far" : "",
                                   weights > 0 ? ", for " + Size(weights) + " of weights." : ".")};
  const bool adam = finding.stack->In("/torch/optim/adam");
  const bool trainer = oom.framework == Framework::kTrainer;
  if (by_temporaries) {
    finding.evidence.push_back(absl::StrCat("This step's temporaries had asked for ",
                                            Size(bytes - Total(state)), " more."));
    // One at a time is no help where one weight is most of the model.
    const bool one_large = 3 * oom.failure.requested >= weights;
    const bool one_by_one = oom.failure.stack->Find(
        [](const Frame& frame) { return frame.function.starts_with("_single_tensor"); });
    if (trainer) {
      finding.fixes.push_back({"TrainingArguments(optim=\"adamw_torch_fused\")",
                               "which is the same AdamW, without the temporaries"});
    } else if (adam && (one_by_one || one_large)) {
      finding.fixes.push_back({"fused=True",
                               "in the optimizer's constructor, in place of any foreach: the same "
                               "update, with no temporaries"});
    } else if (!one_by_one) {
      finding.fixes.push_back({"foreach=False",
                               "in the optimizer's constructor: it then updates one weight at a "
                               "time, with the same results, a little more slowly"});
    }
  }
  const char* other_rule =
      "which keeps far less, but is another algorithm, so tune its learning rate";
  const char* quarter =
      "which keeps Adam's state in a quarter of the room, and needs pip install bitsandbytes";
  finding.fixes.push_back({trainer ? "TrainingArguments(optim=\"adafactor\")"
                                   : "torch.optim.Adafactor(model.parameters())",
                           other_rule});
  if (adam)
    finding.fixes.push_back(
        {trainer ? "TrainingArguments(optim=\"adamw_bnb_8bit\")"
                 : "bitsandbytes.optim.Adam8bit or AdamW8bit, in place of Adam or AdamW",
         std::string("an 8-bit optimizer, ") + quarter});
  if (oom.process.rank || oom.process.gpus.size() > 1) {
    finding.fixes.push_back(
        {"shard the state over your GPUs, with FSDP or ZeroRedundancyOptimizer"});
  }
  return finding;
}

}  // namespace gpuwatch
