#include <map>

#include "absl/strings/str_cat.h"
#include "report/advice/advice.h"
#include "report/advice/places.h"
#include "report/causes/causes.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

Blocks GradientsOf(const Facts& facts, const census::Model* model, bool only_unused) {
  return facts.BlocksOwnedBy([&](const census::Owner& owner) {
    return owner.model == model && (owner.part == census::ModelPart::kUnusedGradients ||
                                    (owner.part == census::ModelPart::kGradients && !only_unused));
  });
}

// Otherwise the gradients may be waiting for their update, as they do while they accumulate.
bool WasUpdated(const Facts& facts) {
  std::map<Phase, uint64_t> latest;
  for (size_t site = 0; site < facts.phases.size(); ++site) {
    uint64_t& tick = latest[facts.phases[site]];
    tick = std::max(tick, facts.memory.sites[site].last_tick);
  }
  return latest[Phase::kOptimizer] > latest[Phase::kBackward];
}

// The program is doing something else now, and its last backward pass's gradients are still there.
std::optional<Claim> LeftOver(const Facts& facts, const ModelLife& life) {
  const bool predicts = facts.phase == Phase::kForward && !facts.Trains();
  const Blocks gradients = GradientsOf(facts, life.model, /*only_unused=*/false);
  if (!(predicts || facts.IsLoading()) || !IsWorthSparing(facts, Total(gradients)))
    return std::nullopt;
  const bool orphans =
      2 * Total(GradientsOf(facts, life.model, /*only_unused=*/true)) > Total(gradients);
  const std::string name = NameOf(facts, life.model);
  const std::string call = name + ".zero_grad()";
  Advice fix =
      orphans || facts.IsLoading() || WasUpdated(facts)
          ? Advice{call, "before this work starts, since the last update has been made", kSame,
                   InsertBefore(WhereToUse(facts, name, /*once=*/false), call)}
          : Advice{call,
                   "straight after optimizer.step(). Do this work after that too, or the update "
                   "loses its gradients"};
  const Finding finding = {
      .cause = Cause::kUnusedGradients,
      .summary =
          absl::StrCat("the gradients of `", name, "` are still on the GPU, while the program ",
                       predicts ? "only predicts." : "loads a model."),
      .stack = facts.MainStack(gradients),
      .owner = life.owner->path,
      .evidence = {absl::StrCat(Count(std::ssize(gradients), "gradient"),
                                " from earlier backward passes hold ", Size(Total(gradients)), ".",
                                orphans ? " No optimizer has most of those weights now." : "")},
      .fixes = {std::move(fix).Freeing(Total(gradients))},
      .wont_help = "torch.cuda.empty_cache()"};
  return Claim{finding, Standing::kSpare, gradients};
}

// The graph that this step has built through a model, if no model that is trained comes before it.
Blocks GraphThrough(const Facts& facts, const ModelLife& life) {
  const auto of = [&](const ModelLife& model) {
    return facts.BlocksWhere([&](const capture::Block& block) {
      return model.own_sites[block.site] && block.tick >= facts.steps.current_start() &&
             facts.memory.sites[block.site].gradients == Gradients::kOn;
    });
  };
  Blocks graph = of(life);
  if (life.model->running) return facts.census->call.input_has_graph ? Blocks{} : graph;
  for (const ModelLife& other : facts.models) {
    const Blocks trained = other.model->optimized_bytes > 0 ? of(other) : Blocks{};
    if (!graph.empty() && !trained.empty() && trained.front()->tick < graph.front()->tick)
      return {};
  }
  return graph;
}

// Whether the line that calls this model does so last, and calls no model that is trained.
bool IsCalledAlone(const Facts& facts, const Stack& stack, const std::string& name) {
  const auto passage = python::PassageAt(CallingLine(stack));
  if (!passage) return true;
  const std::vector<python::Call> calls = CallsIn(*passage);
  const auto is_trained = [&](const python::Call& call) {
    return std::ranges::any_of(facts.models, [&](const ModelLife& other) {
      return other.model->optimized_bytes > 0 &&
             NameOf(facts, other.model) == passage->Text(call.callee);
    });
  };
  return !calls.empty() && passage->Text(calls[0].callee) == name &&
         std::ranges::none_of(calls, is_trained);
}

// Other weights are being trained, and these were never frozen.
std::optional<Claim> NeverFrozen(const Facts& facts, const ModelLife& life) {
  const auto is_trained = [](const ModelLife& other) { return other.model->optimized_bytes > 0; };
  if (life.model->trainable_bytes == 0 || std::ranges::none_of(facts.models, is_trained))
    return std::nullopt;
  const bool whole = !is_trained(life);
  const Blocks gradients = GradientsOf(facts, life.model, /*only_unused=*/true);
  const Blocks graph = whole ? GraphThrough(facts, life) : Blocks{};
  const bool request = !graph.empty() && life.model->running;
  if (!facts.Matters(Total(gradients) + Total(graph), kWorthRemoving)) return std::nullopt;

  const std::string name = NameOf(facts, life.model);
  const std::string call = name + ".requires_grad_(False)";
  const bool mostly_graph = Total(graph) > Total(gradients);
  const Stack* stack = facts.MainStack(mostly_graph ? graph : gradients);
  Claim claim = {
      {.cause = mostly_graph ? Cause::kMissingNoGrad : Cause::kUnusedGradients,
       .summary = mostly_graph
                      ? "`" + name +
                            "` isn't being trained, but keeps its activations for a backward pass."
                      : absl::StrCat(whole ? "" : "a part of ", "`", name,
                                     "` gets gradients that no optimizer reads."),
       .stack = stack,
       .owner = life.owner->path,
       .evidence = {absl::StrCat(
           "Those weights need gradients, and no optimizer has them.",
           graph.empty()
               ? ""
               : " This step keeps " + Size(Total(graph)) + " of that model's activations.",
           gradients.empty() ? "" : " Their gradients take " + Size(Total(gradients)) + ".")},
       .fixes = {WithoutGradients(*stack, "around its call; eval() doesn't turn gradients off")
                     .If(mostly_graph && IsCalledAlone(facts, *stack, name)),
                 Advice{call, "once it is built, unless your own code updates those weights", kSame,
                        InsertBefore(WhereToUse(facts, name), call)}
                     .If(whole),
                 Advice{"call requires_grad_(False) on the weights that the optimizer doesn't have",
                        "unless your own code updates them", kSame}
                     .If(!whole)},
       .wont_help = "model.eval(), torch.cuda.empty_cache()"},
      Standing::kAvoidable,
      gradients,
      request};
  Append(claim.blocks, graph);
  return claim;
}

}  // namespace

std::optional<Claim> UnusedGradients(const Facts& facts) {
  std::optional<Claim> largest;
  for (const ModelLife& life : facts.models) {
    auto claim = LeftOver(facts, life);
    if (!claim) claim = NeverFrozen(facts, life);
    if (claim && (!largest || Total(claim->blocks) > Total(largest->blocks))) largest = claim;
  }
  return largest;
}

}  // namespace gpuwatch
