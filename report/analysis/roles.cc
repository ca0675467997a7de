#include "report/analysis/roles.h"

#include "report/analysis/python_source.h"

namespace gpuwatch {
namespace {

// State is made once for each weight, in the first step that has its gradient.
bool IsLastingState(const Site& site, const Steps& steps) {
  if (site.allocated.count > site.live.count) return false;
  if (site.first_tick != 0 && site.first_tick < steps.current_start()) return true;
  const Frame* frame = site.stack->library;
  return frame ? frame->function == "_init_group" || frame->In("/torch/optim/sgd.py") ||
                     !frame->In("/torch/optim/")
               : LineHas(site.stack->user, {"state"});
}

// It holds the work of more than the last pass or two.
bool Gathers(const Site& site, const Steps& steps) {
  return IsJoin(*site.stack) || (steps.number - steps.At(site.first_tick) >= 3 &&
                                 4 * site.live.count >= 3 * site.allocated.count);
}

bool IsWorkspace(const Site& site, const capture::Block& block) {
  // PyTorch's defaults: before Hopper, which is a size that nothing else has; then from Hopper on,
  // and for cuBLASLt.
  if (site.layer != Layer::kTensor || site.role == Role::kWeights) return false;
  if (block.bytes == 8 * kMiB + (128 << 10)) return site.role != Role::kOther;
  // The site's own blocks of that age have been freed.
  const bool outlived = site.allocated.count > site.live.count && site.live.count <= 2;
  return (block.bytes == 32 * kMiB || block.bytes == kMiB) && outlived &&
         block.tick < site.last_tick && block.tick <= site.first_tick + 8 &&
         block.tick > site.first_tick;
}

}  // namespace

Role RoleOf(const Site& site, const Steps& steps) {
  const Stack& stack = *site.stack;
  if (site.layer != Layer::kTensor) {
    const bool library = stack.In("/libcublas") || stack.In("/libcudnn") || stack.In("/libnccl") ||
                         stack.In("/libcusolver") || stack.In("/libcufft") ||
                         stack.In("/libcusparse");
    return library ? Role::kWorkspaces : Role::kOther;
  }
  if (IsKvCache(stack)) return Role::kKvCache;
  const Phase phase = PhaseOf(stack);
  const bool in_step = !steps.recent.empty() &&
                       (site.allocated.count > site.live.count || steps.At(site.last_tick) > 0);
  switch (phase) {
    case Phase::kWeights:
      return Role::kWeights;
    case Phase::kCheckpointLoad:
      return Role::kCheckpoint;
    case Phase::kOptimizer:
      return IsLastingState(site, steps) ? Role::kOptimizerState : Role::kOptimizerTemporaries;
    case Phase::kBackward:
      // Gradient checkpointing runs the forward pass again from within the backward pass.
      return stack.Has("/torch/nn/modules/module.py", "_call_impl") ? Role::kActivations
                                                                    : Role::kGradients;
    case Phase::kForward:
      return IsEvaluating(stack) && IsWithoutGradients(stack) && Gathers(site, steps)
                 ? Role::kEvaluationOutputs
                 : Role::kActivations;
    case Phase::kOther:
      break;
  }
  if (IsEvaluating(stack) && Gathers(site, steps)) return Role::kEvaluationOutputs;
  if (LineHas(stack.user, {"requires_grad=True"}) && site.allocated.count == site.live.count)
    return Role::kWeights;
  return in_step && IsInput(stack) && !Gathers(site, steps) ? Role::kInputBatches : Role::kOther;
}

void AssignRoles(Memory& memory) {
  const Steps steps = FindSteps(memory);
  for (Site& site : memory.sites) {
    // By what it held at most, since a process frees everything as it exits.
    Site at_most = {.stack = site.stack,
                    .layer = site.layer,
                    .live = site.live,
                    .allocated = site.allocated,
                    .first_tick = site.first_tick,
                    .last_tick = site.last_tick};
    if (site.peak_bytes == site.allocated.bytes) at_most.live = site.allocated;
    site.role = RoleOf(at_most, steps);
  }
}

std::string_view NameOf(Role role) {
  constexpr std::string_view kNames[] = {"other",
                                         "weights",
                                         "gradients",
                                         "optimizer state",
                                         "optimizer temporaries",
                                         "activations",
                                         "evaluation outputs",
                                         "input batches",
                                         "KV cache",
                                         "loaded checkpoint",
                                         "library workspaces"};
  return kNames[static_cast<int>(role)];
}

void AssignWorkspaces(const Memory& later, Memory& memory) {
  for (Site& site : memory.sites) site.workspaces = {};
  for (const capture::Block& block : later.blocks) {
    if (block.tick > memory.tick || !IsWorkspace(later.sites[block.site], block)) continue;
    Holding& workspaces = memory.sites[block.site].workspaces;
    workspaces.bytes += block.bytes;
    ++workspaces.count;
  }
}

}  // namespace gpuwatch
