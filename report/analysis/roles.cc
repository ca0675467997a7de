#include "report/analysis/roles.h"

#include <map>
#include <span>

#include "report/analysis/blocks.h"

namespace gpuwatch {
namespace {

std::optional<Role> RoleOf(const census::Owner* owner) {
  switch (owner ? owner->part : census::ModelPart::kOther) {
    case census::ModelPart::kWeights:
      return Role::kWeights;
    case census::ModelPart::kCopyOfWeights:
      return Role::kCopyOfWeights;
    case census::ModelPart::kUnusedGradients:
    case census::ModelPart::kGradients:
      return Role::kGradients;
    case census::ModelPart::kOptimizerState:
      return Role::kOptimizerState;
    case census::ModelPart::kOther:
      break;
  }
  return std::nullopt;
}

// These have the shapes of a model's weights too, and are no copy of them.
bool ExplainsShapes(Role role) {
  return role == Role::kCheckpoint || role == Role::kGradients || role == Role::kOptimizerState;
}

// By site, for those of which most live bytes are one part of a model or of an optimizer.
std::map<uint32_t, Role> RolesByOwner(const Memory& memory) {
  std::map<std::pair<uint32_t, Role>, Bytes> held;
  std::map<uint32_t, Role> roles;
  for (const capture::Block& block : memory.blocks) {
    const auto role = RoleOf(OwnerOf(memory, block).owner);
    if (!role) continue;
    const Bytes bytes = held[{block.site, *role}] += block.bytes;
    if (2 * bytes > memory.sites[block.site].live.bytes) roles[block.site] = *role;
  }
  return roles;
}

// By site: whether it allocated before the forward pass, in one of the last two steps.
std::vector<bool> AheadOfForward(const Memory& memory, const Steps& steps,
                                 const std::vector<Phase>& phases) {
  std::vector<bool> ahead(memory.sites.size());
  for (const Step& step : std::span(steps.recent).last(std::min<size_t>(steps.recent.size(), 2))) {
    std::vector<uint32_t> sites;
    size_t i = step.start - TickOf(memory, 0);
    for (; i < memory.recent.size(); ++i) {
      const capture::LedgerEntry& change = memory.recent[i];
      if (change.bytes <= 0) continue;
      if (phases[change.site] == Phase::kForward) break;
      sites.push_back(change.site);
    }
    // A loop that runs no model has no batches.
    if (i == memory.recent.size()) continue;
    for (const uint32_t site : sites) ahead[site] = true;
  }
  return ahead;
}

// This also goes by the most that the site held, since a process frees everything as it exits.
bool HasFreedNothing(const Site& site) {
  return site.allocated.count == site.live.count || site.peak_bytes == site.allocated.bytes;
}

// It holds the work of more than the last pass or two.
bool Gathers(const Site& site, const Steps& steps) {
  return site.stack->Has(Tag::kJoinsOutputs) ||
         (steps.number - steps.At(site.first_tick) >= 3 &&
          (HasFreedNothing(site) || 4 * site.live.count >= 3 * site.allocated.count));
}

Role RoleOf(const Site& site, Phase phase, bool ahead_of_forward, const Steps& steps) {
  const Stack& stack = *site.stack;
  // llama.cpp and vLLM take these straight from the driver.
  const bool is_whole = site.layer == Layer::kDevice && !site.backs_tensors;
  if (is_whole && stack.Has(Tag::kKvCache)) return Role::kKvCache;
  if (is_whole && site.client == Client::kLlamaCpp && phase == Phase::kWeights)
    return Role::kWeights;
  if (site.layer != Layer::kTensor) {
    constexpr Tag kLibraries[] = {Tag::kCublas,   Tag::kCudnn, Tag::kNccl,
                                  Tag::kCusolver, Tag::kCufft, Tag::kCusparse};
    const bool library = std::ranges::any_of(kLibraries, [&](Tag tag) { return stack.Has(tag); });
    return library ? Role::kWorkspaces : Role::kOther;
  }
  if (stack.Has(Tag::kKvCache)) return Role::kKvCache;
  if (stack.library && stack.library->Has(Tag::kMakesBuckets)) return Role::kCopyOfWeights;
  const bool evaluating =
      stack.Has(Tag::kEvaluationLoop) || (site.gradients == Gradients::kOff && !steps.training);
  switch (phase) {
    case Phase::kWeights:
      return Role::kWeights;
    case Phase::kCheckpointLoad:
      return Role::kCheckpoint;
    case Phase::kOptimizer:
      // State is made once for each weight, in the first step that has its gradient.
      return HasFreedNothing(site) &&
                     (site.first_tick < steps.current_start() || MakesLastingState(stack))
                 ? Role::kOptimizerState
                 : Role::kOptimizerTemporaries;
    case Phase::kBackward:
      // Gradient checkpointing runs the forward pass again from within the backward pass.
      return stack.Has(Tag::kModuleCall) ? Role::kActivations : Role::kGradients;
    case Phase::kForward:
      return evaluating && Gathers(site, steps) ? Role::kEvaluationOutputs : Role::kActivations;
    case Phase::kOther:
      break;
  }
  if (Gathers(site, steps)) {
    return evaluating && !ahead_of_forward ? Role::kEvaluationOutputs : Role::kOther;
  }
  return ahead_of_forward || stack.Has(Tag::kMovesBatch) ? Role::kInputBatches : Role::kOther;
}

}  // namespace

void AssignRoles(Memory& memory) {
  const Steps steps = FindSteps(memory);
  const std::vector<Phase> phases = PhasesOf(memory);
  const std::vector<bool> ahead = AheadOfForward(memory, steps, phases);
  const bool has_run = steps.runs.Any();
  for (size_t i = 0; i < memory.sites.size(); ++i) {
    const Role role = RoleOf(memory.sites[i], phases[i], ahead[i], steps);
    memory.sites[i].role = role == Role::kEvaluationOutputs && !has_run ? Role::kOther : role;
  }
  for (const auto& [site, role] : RolesByOwner(memory)) {
    const Role known = memory.sites[site].role;
    if (known == Role::kCheckpoint || (role == Role::kCopyOfWeights && ExplainsShapes(known)))
      continue;
    memory.sites[site].role = role;
  }
}

Role RoleOf(const Memory& memory, const capture::Block& block) {
  const census::Owner* owner = OwnerOf(memory, block).owner;
  const Role of_site = memory.sites[block.site].role;
  if (RoleOf(owner) == Role::kCopyOfWeights && ExplainsShapes(of_site)) return of_site;
  // A cache or a mask that is made along with a model is not one of its weights.
  const bool only_beside_weights = owner && owner->model && of_site == Role::kWeights;
  if (!owner && IsWorkspace(memory, block)) return Role::kWorkspaces;
  return RoleOf(owner).value_or(only_beside_weights ? Role::kOther : of_site);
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
                                         "library workspaces",
                                         "copy of weights"};
  return kNames[static_cast<int>(role)];
}

bool MakesLastingState(const Stack& stack) {
  return stack.library && stack.library->Has(Tag::kMakesState);
}

bool IsWorkspace(const Memory& memory, const capture::Block& block) {
  // The sizes that PyTorch gives workspaces by default. Hardly any tensor has the first.
  constexpr Bytes kBeforeHopper = 8 * kMiB + (128 << 10);
  constexpr Bytes kFromHopperOn = 32 * kMiB;
  constexpr Bytes kOfCublasLt = kMiB;
  const Site& site = memory.sites[block.site];
  if (site.layer != Layer::kTensor || site.client != Client::kPyTorch ||
      site.role == Role::kWeights)
    return false;
  if (OwnerOf(memory, block).owner) return false;
  if (block.bytes == kBeforeHopper) {
    return site.role != Role::kOther || !memory.tensor_owners.empty();
  }
  // A workspace stays, while the tensors that the same site made around it have been freed.
  const bool outlived = site.allocated.count > site.live.count && site.live.count <= 2;
  return (block.bytes == kFromHopperOn || block.bytes == kOfCublasLt) && outlived &&
         block.tick < site.last_tick && block.tick <= site.first_tick + 8 &&
         block.tick > site.first_tick;
}

void AssignWorkspaces(const Memory& later, Memory& memory) {
  for (Site& site : memory.sites) site.workspaces = {};
  for (const capture::Block& block : later.blocks) {
    if (block.tick > memory.tick || !IsWorkspace(later, block)) continue;
    Holding& workspaces = memory.sites[block.site].workspaces;
    workspaces.bytes += block.bytes;
    ++workspaces.count;
  }
}

}  // namespace gpuwatch
