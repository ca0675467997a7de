#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/advice/advice.h"
#include "report/advice/places.h"
#include "report/analysis/outlook.h"

namespace gpuwatch {
namespace {

// Into how many parts a batch must go.
int64_t PartsNeeded(const Facts& facts, const StepSize& size) {
  // A step that has never finished has its largest tensors, such as the logits, still ahead.
  const Bytes need = ExpectedPeak(facts) ? size.batch : 2 * std::min(size.batch, Bytes{1} << 60);
  return static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(need / size.room + 1, 2)));
}

// The largest that goes evenly into `batch`, so that an update can keep its number of examples.
int64_t SmallerSize(int64_t batch, int64_t parts) {
  int64_t size = std::max<int64_t>(batch / parts, 1);
  while (batch % size != 0) --size;
  return size;
}

std::pair<std::string, Effect> WhatAccumulationChanges(const Facts& facts) {
  if (facts.program.model_classes.Has(Tag::kLossAcrossBatch)) {
    return {
        "This changes the results: your loss takes the rest of the batch as negatives, and "
        "will have fewer.",
        kChangesResults};
  }
  if (facts.program.model_classes.Has(Tag::kBatchNorm)) {
    return {"The results change a little, since BatchNorm then sees fewer examples at once.",
            kChangesResults};
  }
  return {absl::StrFormat("The results change if %sthe loss compares a batch's examples.",
                          facts.program.model ? "" : "the model has BatchNorm, or if "),
          kRounding};
}

// Empty where its first size may be the length of a sequence, and not the batch.
std::vector<int64_t> InputOf(const Facts& facts) {
  return facts.census && !facts.census->settings.contains("Module.batch_first")
             ? facts.census->call.input_shape
             : std::vector<int64_t>{};
}

// The input's first size is taken for the batch's only where the program's source has that number.
std::optional<int64_t> BatchOf(const Facts& facts) {
  const std::vector<int64_t> input = InputOf(facts);
  if (facts.program.batch_size) return facts.program.batch_size;
  return input.size() > 1 && input[0] > 1 && OnlyMention(facts, input[0]) ? std::optional(input[0])
                                                                          : std::nullopt;
}

// Gives the fix, and by how many times it divides the batch.
std::pair<Advice, int64_t> SmallerOwnBatch(const Facts& facts, int64_t parts) {
  const auto batch = BatchOf(facts);
  if (!batch) return {{absl::StrFormat("make the batch size 1/%d of what it is", parts)}, parts};
  const int64_t size = SmallerSize(*batch, parts);
  return {
      {absl::StrFormat("use a batch size of %d, in place of %d", size, *batch), "", kChangesResults,
       ReplaceWord(OnlyMention(facts, *batch), std::to_string(*batch), std::to_string(size))},
      *batch / size};
}

Advice ForTraining(const Facts& facts, int64_t parts) {
  const Program& program = facts.program;
  const auto [changes, effect] = WhatAccumulationChanges(facts);
  const std::string kept = "so that each update still sees as many examples. " + changes;
  if (facts.framework == Framework::kTrainer && program.batch_size) {
    const int64_t size = SmallerSize(*program.batch_size, parts);
    const int64_t steps = program.accumulation * (*program.batch_size / size);
    return InTrainingArguments(facts,
                               {{"per_device_train_batch_size", std::to_string(size)},
                                {"gradient_accumulation_steps", std::to_string(steps)}},
                               kept, effect)
        .Costing("Each update still sees as many examples. " + changes);
  }
  auto [fix, times] = SmallerOwnBatch(facts, parts);
  if (facts.framework == Framework::kLightning) {
    fix.detail =
        absl::StrFormat("with Trainer(accumulate_grad_batches=%d), ", program.accumulation * times);
  } else if (facts.framework == Framework::kTrainer) {
    fix.detail = absl::StrFormat("and multiply gradient_accumulation_steps by %d, ", times);
  } else {
    fix.detail = absl::StrFormat(
        "and call backward() on %d batches before each optimizer.step(), with "
        "each loss divided by %d, ",
        times, times);
  }
  fix.detail += kept;
  return fix;
}

// `model(x)` becomes a call for each part of x.
Advice InParts(const Facts& facts, int64_t parts) {
  const std::vector<int64_t> input = InputOf(facts);
  if (input.size() < 2 || input[0] < 2) return Advice{}.If(false);
  const auto call = python::CallAt(CallingLine(*facts.now.stack), facts.census->call.names);
  if (!call || call->arguments.size() != 1 || !call->arguments[0].keyword.empty() ||
      call->passage.statement().At(call->arguments[0].value.first) == "*" ||
      facts.program.model_classes.Has(Tag::kTransformers)) {
    return Advice{}.If(false);
  }
  const std::string text = absl::StrFormat(
      "torch.cat([%s(part) for part in %s.split(%d)])", call->passage.Text(call->callee),
      AsOperand(call->passage, call->arguments[0].value), std::max<int64_t>(input[0] / parts, 1));
  const bool mixes = facts.program.model_classes.Has(Tag::kBatchNorm) && facts.program.model &&
                     facts.program.model->training;
  Patch patch = Replace(call->passage, call->whole(), text);
  // Otherwise each piece's graph would stay until the end, and nothing would be saved.
  if (facts.RecordsGraph()) {
    const Advice no_grad = WithoutGradients(*facts.now.stack, "");
    if (!no_grad.applies || !no_grad.patch.at || !patch.at) return Advice{}.If(false);
    const Edit replacement = patch.edits.back();
    patch = no_grad.patch;
    patch.edits.insert(std::ranges::upper_bound(patch.edits, replacement.begin, {}, &Edit::begin),
                       replacement);
  }
  return Advice{
      text,
      absl::StrCat(
          "which works through the batch in pieces",
          facts.RecordsGraph() ? ", under torch.no_grad() if no backward pass follows" : "",
          mixes ? "; call eval() first, or BatchNorm gives other results"
                : ", which should keep the results if the first dimension is a batch of "
                  "separate examples and the model returns one tensor"),
      mixes ? kChangesResults : kRounding, patch};
}

AdviceList ForPrediction(const Facts& facts, int64_t parts) {
  const Program& program = facts.program;
  if (facts.framework == Framework::kTrainer && program.batch_size) {
    // A batch that can be trained on can be evaluated too.
    const int64_t size =
        std::min(std::max<int64_t>(*program.batch_size / parts, 1),
                 facts.steps.runs.Backward() ? program.training_batch_size.value_or(1) : INT64_MAX);
    return {InTrainingArguments(
        facts, {{"per_device_eval_batch_size", std::to_string(size)}},
        absl::StrFormat("in place of %d, which should keep the results", *program.batch_size),
        kRounding)};
  }
  if (program.pipeline) {
    // Guidance runs each picture through the model twice.
    const std::vector<int64_t> input = InputOf(facts);
    const bool in_vae = facts.now.stack->Has(Tag::kDecodes) || facts.now.stack->Has(Tag::kEncodes);
    return {
        Advice{absl::StrFormat("ask for 1/%d as many pictures in each call of the pipeline", parts),
               "with fewer prompts or a lower num_images_per_prompt, and call it more often"}
            .If(!input.empty() && input[0] > (in_vae ? 1 : 2))};
  }
  if (facts.now.stack->Has(Tag::kGenerates)) {
    const std::vector<int64_t> input = InputOf(facts);
    return {Advice{absl::StrFormat("give generate() 1/%d as many sequences at once", parts),
                   "with fewer prompts or a lower num_return_sequences, and call it more often"}
                .If(input.empty() || input[0] > program.beams)};
  }
  Advice smaller = SmallerOwnBatch(facts, parts).first;
  smaller.detail = absl::StrCat(
      "and run more batches",
      facts.RecordsGraph() ? ", under torch.no_grad() if no backward pass follows" : "",
      "; if all of the data goes in at once, write: for part in x.split(n)");
  return {InParts(facts, parts), smaller};
}

}  // namespace

AdviceList SmallerBatches(const Facts& facts, const StepSize& size) {
  if (facts.program.batch_size == 1) return {};
  const int64_t parts = PartsNeeded(facts, size);
  return facts.Trains() ? AdviceList{ForTraining(facts, parts)} : ForPrediction(facts, parts);
}

}  // namespace gpuwatch
