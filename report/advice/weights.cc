#include "report/advice/advice.h"
#include "report/advice/places.h"

namespace gpuwatch {
namespace {

bool IsOf(const Facts& facts, Tag library) {
  return facts.now.stack->Has(library) || facts.program.model_classes.Has(library);
}

std::string LoaderOf(const Facts& facts, const std::optional<python::Call>& call) {
  if (call) return std::string(call->name()) + "(..., ";
  return facts.now.stack->Has(Tag::kFromConfig) ? "from_config(..., " : "from_pretrained(..., ";
}

}  // namespace

Advice InHalfPrecision(const Facts& facts, const std::string& what) {
  const auto& shape = facts.now.shape;
  const bool is_32_bit = facts.program.is_32_bit.value_or(!shape || shape->dtype == "float32");
  // A pipeline casts its VAE up by itself while it decodes.
  const census::Pipeline* pipeline = facts.program.pipeline;
  const bool is_halved = pipeline && std::ranges::any_of(pipeline->parts, [](const auto& part) {
                           return part.second->half_bytes > 0;
                         });
  if (!is_32_bit || is_halved || facts.IsUpcasting()) return Advice{}.If(false);
  const std::string halves = WhichHalves(facts, what);
  if (pipeline || IsOf(facts, Tag::kTransformers) || IsOf(facts, Tag::kDiffusers)) {
    const auto call = LoadingCall(facts);
    const bool has_old_name = call && call->Keyword("torch_dtype");
    const std::string option = has_old_name ? "torch_dtype" : facts.program.dtype_option;
    // Pipelines with a UNet are published in float16, and those with a transformer in bfloat16.
    const std::string type =
        pipeline && !pipeline->parts.contains("transformer") ? "torch.float16" : HalfType(facts);
    return WithKeywords(LoaderOf(facts, call), call, {{option, type}}, halves, kRounding);
  }
  if (facts.framework == Framework::kLightning) {
    return WithKeywords("Trainer", python::OnlyCall(facts.program.files, {"Trainer"}),
                        {{"precision", HasBfloat16(facts) ? "\"bf16-true\"" : "\"16-true\""}},
                        halves, kRounding);
  }
  return {NameOf(facts, facts.program.model) + ".to(" + HalfType(facts) + ")",
          "before the move to the GPU, with the inputs in that type too, " + halves, kRounding};
}

Advice WithoutUpcast(const Facts& facts) {
  const Stack& stack =
      facts.IsUpcasting() ? *facts.now.stack : *facts.MainStack(facts.BlocksWith(Role::kWeights));
  const Frame* cast = stack.Find([](const Frame& frame) { return frame.Has(Tag::kUpcasts); });
  if (!cast || cast->Has(Tag::kPyTorch)) {
    return Advice{"leave out the cast to float32", "or cast only the weights that you train",
                  kRounding}
        .If(facts.IsUpcasting());
  }
  Advice fix = {"remove the call of " + cast->function,
                "which is meant for quantised models, and casts every other weight to float32. It "
                "also freezes them, as get_peft_model does.",
                kRounding};
  if (const auto call = python::CallAt(stack.user, {cast->function});
      call && !call->arguments.empty()) {
    fix.patch = Replace(call->passage, call->whole(), call->passage.Text(call->arguments[0].value));
  }
  return std::move(fix).If(!facts.program.model_classes.Has(Tag::kQuantised));
}

AdviceList AdviseOnWeights(const Facts& facts, Bytes weights) {
  const Program& program = facts.program;
  if (Advice fix = WithoutUpcast(facts); fix.applies) return {fix};
  const bool is_32_bit =
      program.is_32_bit.value_or(!facts.now.shape || facts.now.shape->dtype == "float32");
  AdviceList fixes = {LoadOntoCpu(*facts.now.stack, "and move to the GPU only what you need")
                          .If(facts.phase == Phase::kCheckpointLoad),
                      InHalfPrecision(facts, "the weights").Freeing(weights / 2)};
  if (program.pipeline) {
    Append(fixes, Offloading(facts, *program.pipeline));
    return fixes;
  }
  const bool of_transformers = IsOf(facts, Tag::kTransformers);
  const bool in_job = facts.process.rank.has_value();
  Append(
      fixes,
      {Advice{
           "from_pretrained(..., device_map=\"auto\")",
           "in place of any move to the GPU, which spreads the model over your GPUs, host memory "
           "and disk. That is slower, and is for predicting.",
           kSame}
           .If(of_transformers && !in_job),
       Advice{"shard the weights over the ranks with FSDP",
              "and build the model on the CPU or the meta device until then", kRounding}
           .If(in_job),
       Advice{"from_pretrained(..., quantization_config=BitsAndBytesConfig(load_in_4bit=True))",
              "which takes about a quarter of the room of 16 bits, loses some accuracy, and needs "
              "pip install bitsandbytes",
              kChangesResults}
           .Freeing(is_32_bit ? weights / 8 * 7 : weights / 4 * 3)
           .If(of_transformers && !program.model_classes.Has(Tag::kQuantised)),
       Advice{"use a smaller model, quantise the weights, or spread them over several GPUs", "",
              kChangesResults}
           .If(!of_transformers)});
  return fixes;
}

AdviceList AdviseOnGradients(const Facts& facts) {
  // Updates that are too small for float16 are lost, and a GradScaler refuses such weights.
  return {{"train fewer weights: parameter.requires_grad_(False) on the rest, or LoRA",
           "which changes what the model can learn", kChangesResults},
          InHalfPrecision(facts, "the weights and their gradients").If(HasBfloat16(facts))};
}

}  // namespace gpuwatch
