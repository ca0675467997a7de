#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

// The failure before this one, unless the program only made the same call again.
const Failure* FailedAttempt(const Oom& oom) {
  const Failure& now = oom.failure;
  const Failure* latest = nullptr;
  for (const Failure& failure : oom.process.failures) {
    const bool same_call = failure.stack == now.stack && failure.requested == now.requested &&
                           failure.tick == now.tick;
    if (failure.reached_program && failure.ordinal == now.ordinal && failure.tick <= now.tick &&
        !same_call)
      latest = &failure;
  }
  return latest;
}

bool IsAttemptsOwn(const Oom& oom, const Site& site, Phase phase, const Failure& attempt) {
  // What had been piling up for steps before the attempt is a cause of its own.
  const bool piling = std::ranges::any_of(oom.growth, [&](const Growth& part) {
    return part.site == &site && (oom.steps.training || phase == Phase::kForward) &&
           oom.steps.At(attempt.tick) - part.since_step >= 3;
  });
  if (piling) return false;
  if (phase == Phase::kForward) return true;
  const Frame* line = site.stack->user;
  const Frame* failed = attempt.stack->user;
  if (!line || !failed) return false;
  if (phase == Phase::kWeights) {
    // The model has been built again, by this line or, in a notebook, by a new copy of it.
    const auto rebuilds = [&](const Stack& stack) {
      return stack.user && stack.user->function == line->function &&
             SourceLine(*stack.user) == SourceLine(*line);
    };
    return (oom.phase == Phase::kWeights && rebuilds(*oom.failure.stack)) ||
           std::ranges::any_of(oom.memory.sites, [&](const Site& other) {
             return other.last_tick > attempt.tick && rebuilds(*other.stack);
           });
  }
  // The variables of a function that the error went out of. One that caught it still has its own.
  return phase == Phase::kOther && line->file == failed->file &&
         line->function == failed->function && failed->function != "<module>" &&
         !IsWithin(*failed, {"try:"});
}

}  // namespace

std::optional<Finding> HeldAfterOom(const Oom& oom) {
  const Failure* attempt = oom.failure.request == Request::kTensor ? FailedAttempt(oom) : nullptr;
  if (!attempt) return std::nullopt;
  std::vector<std::optional<bool>> own(oom.memory.sites.size());
  const Blocks held = oom.BlocksWhere([&](const capture::Block& block, Phase phase) {
    if (block.tick > attempt->tick) return false;
    if (!own[block.site])
      own[block.site] = IsAttemptsOwn(oom, oom.memory.sites[block.site], phase, *attempt);
    return *own[block.site];
  });
  if (!oom.Matters(Total(held))) return std::nullopt;

  Finding finding = {
      .cause = "held-after-oom",
      .summary = "the tensors of an attempt that failed earlier are still on the GPU.",
      .stack = oom.MainStack(held),
      .evidence = {absl::StrFormat("%s made before the earlier error, at %s, still hold %s.",
                                   Count(std::ssize(held), "tensor"), Place(*attempt->stack),
                                   Size(Total(held))),
                   "Python keeps every variable of a failed call alive for as long as it keeps the "
                   "exception."},
      .fixes = {{"retry after the except block, not inside it",
                 "and don't keep the exception in a variable or a list"},
                {"in a notebook, restart the kernel", "since it keeps the last exception"}},
      .wont_help = "torch.cuda.empty_cache(), while the exception is alive",
      .weight = oom.WeightOfWaste(Total(held))};
  if (finding.stack->In("/IPython/")) std::ranges::reverse(finding.fixes);
  return finding;
}

}  // namespace gpuwatch
