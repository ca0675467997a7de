#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

// Nothing but the file's own note of where it was saved from has led the program to a full GPU.
std::optional<Claim> AsFirstUse(const Facts& facts) {
  const Stack& stack = *facts.now.stack;
  const Breakdown& parts = facts.card.breakdown;
  const bool only_loads = std::ranges::all_of(
      facts.phases, [](Phase phase) { return phase == Phase::kCheckpointLoad; });
  const Bytes others = parts.other_processes + parts.unexplained - HeldBySameRun(facts.card);
  if (!facts.failure || !only_loads || stack.Has(Tag::kMapsLocation) ||
      stack.Has(Tag::kSafetensors) || facts.Share(others) < 0.5) {
    return std::nullopt;
  }
  const Finding finding = {
      .cause = Cause::kCheckpointOnGpu,
      .summary = "torch.load puts a file's tensors back on the GPU that they were saved from.",
      .stack = &stack,
      .evidence = {"The program had put nothing else on this GPU, and gave no map_location. "
                   "Whether it means to use the GPU later can't be seen."},
      .fixes = {LoadOntoCpu(stack, "which loads the same tensors into host memory")},
      .likely = true};
  return Claim{.finding = finding, .kind = Standing::kDecisive, .request = true};
}

}  // namespace

std::optional<Claim> CheckpointOnGpu(const Facts& facts) {
  const bool loading = facts.phase == Phase::kCheckpointLoad;
  if (auto first = loading ? AsFirstUse(facts) : std::nullopt) return first;
  const bool building = facts.phase == Phase::kWeights;
  // What has become a model's weights or an optimizer's state is no longer a copy.
  const Blocks loaded = facts.BlocksWith(Role::kCheckpoint);
  const Blocks weights = facts.BlocksWith(Role::kWeights);
  const capture::Block request = {.bytes = facts.now.requested};
  Blocks wanted = loaded;
  if (loading) wanted.push_back(&request);
  std::vector<Bytes> sizes = SizesOf(weights);
  if (building) sizes.push_back(request.bytes);
  const Bytes bytes = Total(wanted);
  const Bytes twins = Total(Mirroring(wanted, sizes));
  // A load that fails may have only just begun.
  constexpr double kWhileLoading = 0.01;
  if (twins == 0 || 2 * twins < std::min(bytes, Total(weights)) ||
      !facts.Matters(bytes, loading ? kWhileLoading : kWorthRemoving)) {
    return std::nullopt;
  }
  // If the model's part has been let go, what is left has become the optimizer's state.
  Bytes released = 0;
  for (size_t i = 0; i < facts.phases.size(); ++i) {
    const Site& site = facts.memory.sites[i];
    if (facts.phases[i] == Phase::kCheckpointLoad && !site.backs_tensors)
      released += site.peak_bytes - site.live.bytes;
  }
  if (!loading && 10 * released >= 9 * twins) return std::nullopt;

  const Stack* stack = facts.MainStack(loaded);
  const census::Owner* owner = loading ? nullptr : MainOwner(facts.memory, loaded);
  Claim claim = {
      {.cause = Cause::kCheckpointOnGpu,
       .summary = "a checkpoint is loaded onto the GPU, beside the weights that it is a copy of.",
       .stack = stack,
       .owner = owner ? owner->path : "",
       .evidence = {absl::StrFormat("It %s %s, of which %s match the model's weights in size.",
                                    loading ? "had asked for" : "still holds", Size(bytes),
                                    Size(twins))},
       .fixes = {LoadOntoCpu(*stack, "load_state_dict then copies it into the model")},
       .wont_help = "torch.cuda.empty_cache()"},
      Standing::kAvoidable,
      loaded,
      loading || building};
  if (claim.request) {
    // One copy would have had room, so the weights are not a cause of their own.
    Append(claim.blocks, weights);
  } else {
    claim.finding.fixes.push_back(
        {owner ? "del " + owner->variable : "del the checkpoint", "after load_state_dict", kSame});
  }
  return claim;
}

}  // namespace gpuwatch
