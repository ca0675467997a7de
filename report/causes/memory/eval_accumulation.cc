#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

// Trainer goes down a tuple of outputs by recursion.
bool GathersTuple(const Stack& stack) {
  return std::ranges::count_if(stack.frames, [](auto* frame) { return IsTrainerJoin(*frame); }) > 1;
}

Fix Offload(const Oom& oom) {
  const Bytes free = oom.process.host_free;
  return {"TrainingArguments(eval_accumulation_steps=1)",
          absl::StrCat("which keeps the same outputs, and fills host memory instead",
                       free > 0 ? absl::StrCat(" (", Size(free), " free)") : "")};
}

// A reduction keeps the results the same only if the user's code was going to make it anyway.
void AdviseTrainer(const Oom& oom, const Growth& pile, Finding& finding) {
  const bool takes_argmax = UserCodeHas(*finding.stack, "argmax");
  const bool tuple = GathersTuple(*finding.stack);
  if (tuple) {
    finding.summary =
        "evaluation keeps all of the model's outputs on the GPU, not just its logits.";
    // Where one of them is most of the pile, it is probably the logits.
    const bool large_logits = 2 * pile.largest > pile.size;
    if (!large_logits) {
      finding.fixes.push_back(
          {"Trainer(preprocess_logits_for_metrics=lambda outputs, _: outputs[0])",
           "which keeps the logits alone: where your code reads predictions[0], read predictions"});
    } else if (takes_argmax) {
      finding.fixes.push_back(
          {"Trainer(preprocess_logits_for_metrics=lambda outputs, _: outputs[0].argmax(-1))",
           "and remove the [0] and the argmax from compute_metrics, or the metric will be wrong"});
    }
    finding.fixes.push_back(Offload(oom));
    if (!large_logits) {
      finding.fixes.push_back(
          {"name the outputs that you don't need in ignore_keys",
           "for example trainer.predict(data, ignore_keys=[\"hidden_states\"])"});
    }
    return;
  }
  finding.summary = "evaluation keeps every batch's logits on the GPU.";
  const char* reduce = "Trainer(preprocess_logits_for_metrics=lambda logits, _: logits.argmax(-1))";
  if (takes_argmax) {
    finding.fixes = {
        {reduce, "and remove the argmax from compute_metrics, or the metric will be wrong"},
        Offload(oom)};
  } else {
    finding.fixes = {Offload(oom),
                     {reduce,
                      "if the predicted class is all that you need: compute_metrics and predict() "
                      "then get classes, not scores"}};
  }
}

}  // namespace

std::optional<Finding> EvalAccumulation(const Oom& oom) {
  const auto parts = oom.Growing([](const Growth& part) {
    return part.site->layer == Layer::kTensor && IsEvaluating(*part.site->stack) &&
           !IsKvCache(*part.site->stack);
  });
  const Growth pile = Sum(parts);
  // The first copy can be the one that fails, before any site has a history.
  const bool failed_copying = oom.failure.stack->Find(IsTrainerJoin) != nullptr;
  const Bytes request = failed_copying ? oom.failure.requested : oom.RequestAt(parts);
  if (!oom.Matters(pile.bytes + request) || (parts.empty() && !failed_copying)) return std::nullopt;

  // Each larger copy leaves its predecessor's segment idle.
  const Bytes wasted = pile.replaces ? oom.card.breakdown.cache : 0;
  Finding finding = {.cause = "eval-accumulation",
                     .stack = parts.empty() ? oom.failure.stack : pile.site->stack,
                     .wont_help = "a smaller batch, torch.no_grad(), torch.cuda.empty_cache()",
                     .weight = oom.WeightOfWaste(pile.bytes + request + wasted)};
  if (parts.empty()) {
    finding.evidence = {
        absl::StrCat("Joining the batches so far needed ", Size(request), " more.")};
  } else if (!pile.replaces) {
    finding.evidence = {
        absl::StrFormat("%s are kept from earlier batches: %s, and %s more each batch.",
                        Count(pile.count, "tensor"), Size(pile.bytes), Size(pile.per_step))};
  } else {
    // Labels grow beside the logits, and are too small to count.
    int64_t count = 0;
    for (const Growth& part : parts) count += 50 * part.bytes >= pile.bytes ? part.count : 0;
    finding.evidence = {absl::StrFormat("%s grew by %s a batch, to %s, and each batch copies %s.",
                                        count == 1 ? "One tensor" : Count(count, "tensor"),
                                        Size(pile.per_step), Size(pile.size),
                                        count == 1 ? "it" : "them")};
  }
  if (FrameworkOf(*finding.stack) == Framework::kTrainer) {
    AdviseTrainer(oom, pile, finding);
  } else {
    finding.summary = "evaluation keeps every batch's outputs on the GPU.";
    finding.fixes = {
        {"keep output.cpu() instead of each batch's output", "which fills host memory instead"},
        {"compute the metric batch by batch, and keep only the numbers"}};
  }
  return finding;
}

}  // namespace gpuwatch
