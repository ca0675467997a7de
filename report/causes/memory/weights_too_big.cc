#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {

std::optional<Finding> WeightsTooBig(const Oom& oom) {
  if (oom.failure.request != Request::kTensor) return std::nullopt;
  const bool by_hand = !HasRunAModel(oom.memory) && IsWeightsMove(*oom.failure.stack);
  const bool loading =
      oom.phase == Phase::kWeights || oom.phase == Phase::kCheckpointLoad || by_hand;
  const Blocks weights = oom.BlocksWhere([&](const capture::Block& block, Phase phase) {
    return phase == Phase::kWeights ||
           (loading && oom.memory.sites[block.site].stack->user == oom.failure.stack->user);
  });
  const Bytes bytes = Total(weights) + (loading ? oom.failure.requested : 0);
  // Weights that only just fitted leave no room for any step.
  const bool no_room =
      oom.steps.number <= 1 && oom.Share(bytes) >= 0.75 && oom.Matters(bytes, 0.85);
  if (loading ? oom.Share(bytes) < 0.5 : !no_room) return std::nullopt;

  Finding finding = {
      .cause = "weights-too-big",
      .summary = loading ? "the model's weights don't fit on the GPU."
                         : "the model's weights leave no room to run it.",
      .stack = loading ? oom.failure.stack : oom.MainStack(weights),
      .evidence = {loading ? absl::StrFormat("They take at least %s of the card's %s. The rest "
                                             "hadn't been loaded, so the whole may be far more.",
                                             Size(bytes), Size(oom.card.gpu.total))
                           : absl::StrFormat("They take %s of the card's %s.", Size(bytes),
                                             Size(oom.card.gpu.total))},
      .wont_help = loading ? "a smaller batch, torch.no_grad(), torch.cuda.empty_cache()"
                           : "torch.cuda.empty_cache()",
      .weight = oom.Share(bytes)};
  const char* halves = "which halves float32 weights, and is less precise";
  if (finding.stack->Find([](const Frame& frame) { return frame.function == "from_pretrained"; }) ||
      finding.stack->In("/transformers/") || UserCodeHas(*finding.stack, "from_pretrained")) {
    finding.fixes = {
        {"from_pretrained(..., dtype=torch.bfloat16)", halves},
        {"from_pretrained(..., quantization_config=BitsAndBytesConfig(load_in_4bit=True))",
         "which takes a quarter of the room of 16 bits, loses some accuracy, and needs pip install "
         "bitsandbytes"},
        {"from_pretrained(..., device_map=\"auto\")",
         "which spreads the model over your GPUs and host memory, and is slower"}};
  } else {
    finding.fixes = {{oom.framework == Framework::kLightning ? "Trainer(precision=\"bf16-true\")"
                                                             : "model.to(torch.bfloat16)",
                      std::string("before the move to the GPU, ") + halves},
                     {"quantise the weights, or shard them over several GPUs with FSDP"}};
  }
  // They may be in 16 bits already.
  if (UserCodeHas(*finding.stack, "float16") || UserCodeHas(*finding.stack, ".half()")) {
    std::rotate(finding.fixes.begin(), finding.fixes.begin() + 1, finding.fixes.end());
  }
  if (oom.phase == Phase::kCheckpointLoad) {
    finding.fixes.insert(finding.fixes.begin(),
                         {"torch.load(path, map_location=\"cpu\")",
                          "and move to the GPU only what you need, in 16 bits if need be"});
  }
  return finding;
}

}  // namespace gpuwatch
