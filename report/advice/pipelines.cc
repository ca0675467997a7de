// A pipeline of diffusers refuses the options that transformers has for this, and has its own.
#include "absl/strings/match.h"
#include "report/advice/advice.h"
#include "report/advice/places.h"

namespace gpuwatch {
namespace {

std::string NameOf(const census::Pipeline& pipeline) {
  return pipeline.path.empty() || absl::StrContains(pipeline.path, "*") ? "pipe" : pipeline.path;
}

// In place of the .to("cuda") that ends the statement which is running.
Patch InPlaceOfMove(const Facts& facts, const std::string& method) {
  const auto move = python::CallAt(facts.now.stack->user, {"to", "cuda"});
  if (!move) return {};
  const python::Statement& statement = move->passage.statement();
  if (move->close + 1 != statement.tokens.size()) return {};
  if (move->callee.first == 0) {
    return Replace(move->passage, {move->callee.end - 1, move->close + 1}, method);
  }
  if (statement.At(move->callee.first - 1) != "=") return {};
  const std::string indent =
      (*move->passage.file->source)[statement.line() - 1].substr(0, statement.indent());
  const std::string target = move->passage.Text({0, move->callee.first - 1});
  return Replace(move->passage, {move->callee.end - 2, move->close + 1},
                 "\n" + indent + target + "." + method);
}

}  // namespace

Bytes WeightsOf(const census::Pipeline& pipeline) {
  Bytes bytes = 0;
  for (const auto& [name, part] : pipeline.parts) bytes += part->whole_bytes;
  return bytes;
}

AdviceList InTiles(const Facts& facts) {
  const Stack& stack = *facts.now.stack;
  if (!stack.Has(Tag::kDecodes) && !stack.Has(Tag::kEncodes)) return {};
  const census::Pipeline* pipeline = facts.program.pipeline;
  // Some VAEs have the methods and only raise. A pipeline's census says which switches work.
  const census::Model* model = facts.program.model;
  if (!pipeline && !(model && model->class_name == "AutoencoderKL")) return {};
  const std::string vae =
      pipeline ? NameOf(*pipeline) + ".vae" : NameOf(facts, facts.program.model);
  const auto input = facts.census ? facts.census->call.input_shape : std::vector<int64_t>{};
  const auto enable = [&](const char* method, const char* detail, Effect effect) {
    return Advice{vae + method, detail, effect, InsertBefore(WhereToUse(facts, vae), vae + method)};
  };
  return {enable(".enable_slicing()",
                 "which takes one picture at a time, and should keep the results", kRounding)
              .If(!input.empty() && input[0] > 1 && (!pipeline || pipeline->can_slice)),
          enable(".enable_tiling()",
                 "which works through each picture in tiles that overlap; the colours may differ a "
                 "little from tile to tile",
                 kChangesResults)
              .Costing("The colours may differ a little from tile to tile.")
              .If(!pipeline || pipeline->can_tile)};
}

AdviceList Offloading(const Facts& facts, const census::Pipeline& pipeline) {
  Bytes largest = 0;
  for (const auto& [name, part] : pipeline.parts) largest = std::max(largest, part->whole_bytes);
  const bool moving = pipeline.running && facts.IsLoading();
  const census::Model* model = facts.program.model;
  const Bytes stays = !pipeline.running ? 0 : moving || !model ? largest : model->whole_bytes;
  const auto offload = [&](const std::string& method, const std::string& detail) {
    const std::string call = NameOf(pipeline) + "." + method;
    return Advice{call, "in place of .to(\"cuda\"), " + detail, kSame,
                  moving ? InPlaceOfMove(facts, method)
                         : InsertBefore(WhereToUse(facts, NameOf(pipeline)), call)};
  };
  return {offload("enable_model_cpu_offload()",
                  "which moves each of its models to the GPU only while that one runs")
              .Costing("It is somewhat slower.")
              .Freeing(WeightsOf(pipeline) - stays)
              .If(!pipeline.offloads),
          offload("enable_sequential_cpu_offload()",
                  "which does so a layer at a time, and is several times slower")
              .Costing("It is several times slower.")
              .Freeing(WeightsOf(pipeline))
              .If(pipeline.running && (moving || !pipeline.offloads))};
}

}  // namespace gpuwatch
