#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

void AdviseForGradients(const Oom& oom, Bytes weights, Finding& finding) {
  finding.summary = "training needs a gradient for every weight, and they don't fit.";
  finding.evidence.push_back(
      absl::StrCat("The weights take ", Size(weights), ", and their gradients as much again."));
  finding.fixes = {{"train fewer weights: parameter.requires_grad_(False) on the rest, or LoRA",
                    "which changes what the model can learn"},
                   {oom.framework == Framework::kLightning ? "Trainer(precision=\"bf16-true\")"
                                                           : "model.to(torch.bfloat16)",
                    "which halves float32 weights and gradients, and is less precise"}};
  finding.wont_help = "a smaller batch";
}

void AdviseForTraining(const Oom& oom, int64_t factor, Finding& finding) {
  const std::string same =
      "which keeps the effective batch, and so the training, the same, BatchNorm aside";
  const char* recompute =
      "which recomputes activations in the backward pass, and takes about a third longer";
  const char* checkpoint = "torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)";
  Fix precision = {.detail =
                       "which about halves the activations, and changes the numbers slightly"};
  if (oom.framework == Framework::kTrainer) {
    finding.fixes = {{absl::StrFormat("divide per_device_train_batch_size by %d or more, and "
                                      "multiply gradient_accumulation_steps by the same",
                                      factor),
                      same},
                     {"TrainingArguments(gradient_checkpointing=True)", recompute}};
    precision.action = "TrainingArguments(bf16=True)";
  } else if (oom.framework == Framework::kLightning) {
    finding.fixes = {{absl::StrFormat("divide the batch size by %d or more, and multiply Trainer's "
                                      "accumulate_grad_batches by the same",
                                      factor),
                      same},
                     {checkpoint, recompute}};
    precision.action = "Trainer(precision=\"bf16-mixed\")";
  } else {
    finding.fixes = {
        {absl::StrFormat("divide the batch size by %d or more, halving it until a step fits",
                         factor),
         "to keep the training the same, BatchNorm aside, call backward() on that many batches "
         "before each optimizer.step(), with each loss divided by their number"},
        {checkpoint, recompute}};
    precision = {"with torch.autocast(\"cuda\", torch.bfloat16):",
                 "around the forward pass, " + precision.detail};
  }
  const Stack& stack = *oom.failure.stack;
  const bool mixed = UserCodeHas(stack, "autocast") || UserCodeHas(stack, "16=True") ||
                     stack.In("/amp/autocast_mode.py");
  if (!mixed) finding.fixes.push_back(precision);
}

void AdviseForPrediction(const Oom& oom, int64_t factor, Bytes left, Finding& finding) {
  const bool trainer = oom.framework == Framework::kTrainer;
  Fix smaller = {absl::StrFormat("divide %s by %d or more",
                                 trainer ? "per_device_eval_batch_size" : "the batch size", factor),
                 "which gives the same results"};
  if (!MayBeInLoop(*oom.failure.stack)) {
    smaller.detail += "; to make batches, write: for part in x.split(n)";
  }
  if (!IsWithoutGradients(*oom.failure.stack) && oom.phase == Phase::kForward) {
    // Even without gradients, a layer's input and output must fit together.
    if (4 * oom.failure.requested > left) {
      smaller.action += ", under torch.no_grad() if no backward pass follows";
    } else {
      finding.fixes.push_back(
          {"with torch.no_grad():",
           "around the forward pass, if no backward pass follows it and it isn't there already"});
    }
  }
  finding.fixes.push_back(smaller);
}

bool Trains(const Oom& oom) {
  const Stack& stack = *oom.failure.stack;
  return !IsWithoutGradients(stack) && !IsEvaluating(stack) && !IsInEvalMode(stack) &&
         (oom.steps.training || oom.framework != Framework::kPyTorch ||
          UserCodeHas(stack, "backward"));
}

// Data that was moved to the GPU before the loop, if it takes much of the card.
Blocks ResidentData(const Oom& oom) {
  std::vector<bool> moves;
  for (const Site& site : oom.memory.sites) {
    moves.push_back(site.live.bytes > 0 && site.layer == Layer::kTensor &&
                    oom.steps.At(site.last_tick) == 0 && IsDataMove(*site.stack));
  }
  const Blocks data =
      oom.BlocksWhere([&](const capture::Block& block, Phase) { return moves[block.site]; });
  return oom.Share(Total(data)) >= 0.4 ? data : Blocks{};
}

}  // namespace

std::optional<Finding> StepTooBig(const Oom& oom) {
  const Steps& steps = oom.steps;
  if (steps.recent.empty() || oom.failure.request != Request::kTensor ||
      oom.phase == Phase::kWeights || oom.phase == Phase::kCheckpointLoad) {
    return std::nullopt;
  }
  // A loop that runs no model has no batch to make smaller.
  if (!steps.training && oom.phase != Phase::kForward &&
      std::ranges::count(oom.phases, Phase::kForward) == 0)
    return std::nullopt;
  const auto born_now = [&](bool backward) {
    return oom.BlocksWhere([&](const capture::Block& block, Phase phase) {
      return block.tick >= steps.current_start() && phase != Phase::kOptimizer &&
             phase != Phase::kWeights && (phase == Phase::kBackward) == backward;
    });
  };
  const Blocks weights = oom.BlocksIn(Phase::kWeights);
  Blocks forward = born_now(false);
  Blocks backward = born_now(true);
  const capture::Block request = {.bytes =
                                      oom.phase == Phase::kOptimizer ? 0 : oom.failure.requested};
  if (oom.phase == Phase::kBackward) backward.push_back(&request);
  const Bytes gradients = Mirrored(backward, weights);
  const Bytes step =
      Total(forward) + Total(backward) + (oom.phase == Phase::kBackward ? 0 : request.bytes);
  const Bytes batch = step - gradients;
  const Blocks data = ResidentData(oom);
  const Bytes movable = (oom.phase == Phase::kOptimizer ? batch : step) + Total(data);
  if (!oom.Matters(movable, 0.2)) return std::nullopt;
  // A step like those that fitted isn't the cause when the floor has been rising under it.
  const std::string unusual = UnusualStep(oom);
  if (unusual.empty() && oom.Matters(Sum(oom.growth).bytes, 0.1)) return std::nullopt;

  Finding finding = {.cause = "step-too-big",
                     .summary = "one step needs more memory than the GPU has left.",
                     .stack = oom.MainStack(forward),
                     .wont_help = "torch.cuda.empty_cache()",
                     .weight = oom.Share(step)};
  if (Total(data) > step) {
    finding.summary = "data that stays on the GPU leaves too little room for a step.";
    finding.stack = oom.MainStack(data);
    finding.evidence = {absl::StrFormat(
        "%s was moved to the GPU before the first step. Step %d had asked for %s so far.",
        Size(Total(data)), steps.number, Size(step))};
    finding.fixes = {kMoveInBatches};
    finding.weight = oom.Share(Total(data));
    return finding;
  }
  if (batch < gradients / 2) {
    finding.stack = oom.failure.stack;
    AdviseForGradients(oom, Total(weights), finding);
    return finding;
  }
  const Bytes fixed =
      oom.memory.tensors + oom.memory.other - std::min(batch - request.bytes, oom.memory.tensors);
  const Bytes left = std::max<Bytes>(oom.Room() - fixed, 1);
  finding.evidence.push_back(
      absl::StrFormat("Step %d had asked for %s for its batch, on top of %s of weights, gradients "
                      "and other memory.",
                      steps.number, Size(batch), Size(fixed)));
  if (!unusual.empty()) finding.evidence.push_back(unusual);
  if (left < batch) {
    finding.evidence.push_back(
        absl::StrFormat("The step hadn't finished, and may need many times that. At most %d%% of "
                        "this batch could fit.",
                        100 * left / batch));
  } else {
    finding.evidence.emplace_back(
        "The step hadn't finished, so how much it needs in all isn't known.");
  }
  const auto factor = static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(batch / left + 1, 2)));
  if (Trains(oom)) {
    AdviseForTraining(oom, factor, finding);
  } else {
    AdviseForPrediction(oom, factor, left, finding);
  }
  if (!unusual.empty()) {
    finding.fixes.insert(
        finding.fixes.begin(),
        {"limit the size of a batch: truncate long inputs, or batch by total length",
         "since the usual steps fit"});
  }
  return finding;
}

}  // namespace gpuwatch
