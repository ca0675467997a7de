#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {

std::optional<Finding> MissingNoGrad(const Oom& oom) {
  const Steps& steps = oom.steps;
  if (steps.training || steps.recent.size() < 2) return std::nullopt;
  const auto earlier = [&](Phase phase) {
    return oom.BlocksWhere([&](const capture::Block& block, Phase of) {
      return of == phase && block.tick < steps.current_start() && steps.At(block.tick) > 0;
    });
  };
  const Blocks kept = earlier(Phase::kForward);
  if (!oom.Matters(Total(kept))) return std::nullopt;

  // A program that keeps outputs has one tensor from each pass. A graph keeps the inner ones too,
  // or at least the input.
  const auto last_pass = [&](const capture::Block* block) {
    return steps.At(block->tick) == steps.number - 1;
  };
  const auto inner = std::ranges::count_if(kept, last_pass);
  const auto passes = steps.number - steps.At(kept[kept.size() / 2]->tick);
  const bool inputs_kept =
      passes > 1 && std::ranges::any_of(oom.growth, [&](const Growth& part) {
        return IsInput(*part.site->stack) && part.site->last_tick > part.site->first_tick;
      });
  const bool from_inside = inner >= 2 && (passes > 1 || inner > 3 || steps.number == 2);
  const Stack* stack = oom.MainStack(kept);
  if (!(from_inside || (inner == 1 && inputs_kept)) || IsWithoutGradients(*stack) ||
      IsKvCache(*stack) || UserCodeHas(*stack, "register_forward_hook")) {
    return std::nullopt;
  }

  const int64_t kept_passes = steps.number - steps.At(kept.front()->tick);
  return Finding{
      .cause = "missing-no-grad",
      .summary = "forward passes keep their activations for a backward pass that hasn't come.",
      .stack = stack,
      .evidence = {absl::StrFormat(
          "%s from %s are still alive in pass %d, with no backward pass between. They hold %s.",
          Count(std::ssize(kept), "activation"),
          kept_passes > 1 && passes > 1 ? "earlier passes" : "the pass before", steps.number,
          Size(Total(kept)))},
      .fixes = {{"with torch.no_grad():",
                 "around the loop, if it only evaluates or predicts; model.eval() doesn't do this"},
                {"call backward() after each forward pass",
                 "if the loop does train: the gradients add up to the same"}},
      .wont_help = "model.eval(), torch.cuda.empty_cache()",
      .weight = oom.WeightOfWaste(Total(kept))};
}

}  // namespace gpuwatch
