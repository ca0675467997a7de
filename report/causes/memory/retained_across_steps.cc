#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {

std::optional<Finding> RetainedAcrossSteps(const Oom& oom) {
  const auto parts = oom.Growing([](const Growth& part) {
    return !part.replaces && part.site->layer == Layer::kTensor && !IsEvaluating(*part.site->stack);
  });
  const Growth pile = Sum(parts);
  // Earlier steps fitted, so even a modest pile is what changed.
  if (parts.empty() || !oom.Matters(pile.bytes, 0.1) || oom.steps.number - pile.since_step < 3) {
    return std::nullopt;
  }
  // Each model that is kept holds its gradients and optimizer state too, which may be larger.
  const Growth models = Sum(oom.Growing(
      [](const Growth& part) { return PhaseOf(*part.site->stack) == Phase::kWeights; }));
  const Stack& stack = *(5 * models.bytes >= pile.bytes ? models : pile).site->stack;
  const Phase phase = PhaseOf(stack);
  Finding finding = {
      .cause = "retained-across-steps",
      .summary = "tensors from earlier steps are never let go.",
      .stack = &stack,
      .evidence =
          {absl::StrFormat(
               "Memory grows %s a step since step %d. By step %d, %s from earlier steps hold %s.",
               Size(pile.per_step), pile.since_step, oom.steps.number, Count(pile.count, "tensor"),
               Size(pile.bytes)),
           "This line made them. What holds them may be another: a list, a dict, a running total "
           "or a hook."},
      .wont_help = "a smaller batch or torch.cuda.empty_cache(), which only put it off",
      .weight = oom.WeightOfWaste(pile.bytes)};
  if (phase == Phase::kWeights || phase == Phase::kOptimizer) {
    finding.fixes = {
        {"make the model and its optimizer once, or del the old ones before making more",
         "to keep a model for later, keep model.cpu(), or torch.save it"}};
    return finding;
  }
  if (IsDataMove(stack) && !HasRunAModel(oom.memory)) finding.fixes.push_back(kMoveInBatches);
  if (UserCodeHas(stack, "retain_graph") || UserCodeHas(stack, "create_graph")) {
    finding.fixes.push_back(
        {"remove retain_graph or create_graph, and .detach() what is carried into the next step",
         "gradients then stop at the step's start"});
  }
  if (UserCodeHas(stack, "_hook(")) {
    finding.fixes.push_back(
        {"clear what the hook saves after each step, or save output.detach().cpu()"});
  }
  finding.fixes.push_back(
      {"keep tensor.detach().cpu(), or tensor.item() for a number, in place of the tensor",
       "which fills host memory instead; move it back with .cuda() wherever it is used again"});
  finding.fixes.push_back({"clear the list after each step, if nothing reads its older entries"});
  return finding;
}

}  // namespace gpuwatch
