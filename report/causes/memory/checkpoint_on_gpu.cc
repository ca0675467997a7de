#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {

std::optional<Finding> CheckpointOnGpu(const Oom& oom) {
  const Blocks loaded = oom.BlocksIn(Phase::kCheckpointLoad);
  Blocks weights = oom.BlocksIn(Phase::kWeights);
  const capture::Block request = {.bytes = oom.failure.requested};
  if (oom.phase == Phase::kWeights) weights.push_back(&request);
  const bool loading = oom.phase == Phase::kCheckpointLoad;
  const Bytes bytes = Total(loaded) + (loading ? oom.failure.requested : 0);
  Blocks wanted = loaded;
  if (loading) wanted.push_back(&request);
  // Tensors that became the parameters have no twins.
  const Bytes twins = Mirrored(wanted, weights);
  if (twins == 0 || 2 * twins < std::min(bytes, Total(weights)) ||
      !oom.Matters(bytes, loading ? 0.01 : 0.1)) {
    return std::nullopt;
  }
  // If the model's part has been let go, what is left has become the optimizer's state.
  Bytes released = 0;
  for (size_t i = 0; i < oom.phases.size(); ++i) {
    const Site& site = oom.memory.sites[i];
    if (oom.phases[i] == Phase::kCheckpointLoad && !site.backs_tensors)
      released += site.peak_bytes - site.live.bytes;
  }
  if (!loading && 10 * released >= 9 * twins) return std::nullopt;

  const Stack* stack = oom.MainStack(loaded);
  const bool safetensors = stack->In("/safetensors/");
  return Finding{
      .cause = "checkpoint-on-gpu",
      .summary = "a checkpoint is loaded onto the GPU, beside the weights that it is a copy of.",
      .stack = stack,
      .evidence = {absl::StrFormat("It %s %s, of which %s match the model's weights in size.",
                                   loading ? "had asked for" : "still holds", Size(bytes),
                                   Size(twins))},
      .fixes = {{safetensors ? "load_file(path, device=\"cpu\")"
                             : "torch.load(path, map_location=\"cpu\")",
                 "load_state_dict then copies it into the model, with the same result"},
                {"del the checkpoint after load_state_dict", "if both copies fit for that moment"}},
      .wont_help = "torch.cuda.empty_cache()",
      .weight = oom.WeightOfWaste(bytes +
                                  (loading || oom.phase == Phase::kWeights ? Total(weights) : 0))};
}

}  // namespace gpuwatch
