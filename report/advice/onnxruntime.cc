#include "report/advice/clients.h"

namespace gpuwatch {

void AdviseForOnnxRuntime(const Facts& facts, const Blocks& /*blocks*/, Finding& finding) {
  finding.wont_help = facts.IsLoading() ? "a smaller batch" : "";
  if (finding.cause == Cause::kOtherProcess || finding.cause == Cause::kMemoryCap) return;
  if (finding.cause == Cause::kConcurrentWork) {
    finding.fixes = {{"start fewer processes on this GPU", "", kSame}};
    return;
  }
  // The pool never joins the pieces that it has taken, so those of smaller runs lie idle.
  const Blocks pieces = facts.BlocksWhere([&](const capture::Block& block) {
    return facts.memory.sites[block.site].client == Client::kOnnxRuntime &&
           facts.phases[block.site] == Phase::kForward;
  });
  const bool loading = facts.IsLoading();
  finding.fixes = {
      Advice{"give each run a smaller batch", "and join the outputs afterwards", kRounding}.If(
          !loading),
      Advice{
          "options.add_run_config_entry(\"memory.enable_memory_arena_shrinkage\", \"gpu:" +
              std::to_string(static_cast<int>(facts.now.ordinal)) + "\")",
          "on a RunOptions() that you pass to each run, if earlier runs had inputs of other sizes; "
          "the pool then gives back what they took, which is slower",
          kSame}
          .If(!loading && Total(pieces) >= facts.Gap()),
      Advice{"convert the model to float16, or use a smaller one", "which changes the results",
             kChangesResults},
      Advice{"providers=[\"CPUExecutionProvider\"]",
             "which leaves the GPU alone, and is much slower", kRounding}
          .If(loading)};
}

}  // namespace gpuwatch
