#include "absl/strings/str_format.h"
#include "report/advice/advice.h"
#include "report/causes/causes.h"
#include "report/prose/words.h"

namespace gpuwatch {

std::optional<Claim> AutocastCache(const Facts& facts) {
  // With gradients on, the graph keeps the casts whether or not the cache does.
  if (!facts.program.autocast_keeps_casts || facts.now.gradients != Gradients::kOff) {
    return std::nullopt;
  }
  std::vector<Bytes> halves = SizesOf(facts.BlocksWith(Role::kWeights));
  for (Bytes& size : halves) size /= 2;
  // The cache is in C++, so no variable holds them.
  const Blocks casts = Mirroring(facts.BlocksWhere([&](const capture::Block& block) {
    return facts.phases[block.site] == Phase::kForward && !OwnerOf(facts.memory, block).owner;
  }),
                                 halves);
  if (!facts.Matters(Total(casts), kWorthRemoving)) return std::nullopt;
  return Claim{
      {.cause = Cause::kAutocastCache,
       .summary = "autocast keeps a 16-bit copy of every weight until its block ends.",
       .stack = facts.MainStack(casts),
       .change = facts.census->switches.autocast,
       .evidence = {absl::StrFormat("So far %s hold %s, each half the size of one of the weights.",
                                    Count(std::ssize(casts), "copy", "copies"),
                                    Size(Total(casts)))},
       .fixes = {WithKeywords(
                     "torch.autocast(\"cuda\", ",
                     python::CallAt(facts.census->switches.autocast, {"autocast"}),
                     {{"cache_enabled", "False"}},
                     "which frees each copy once it has been used, and should keep the results",
                     kSame)
                     .Freeing(Total(casts)),
                 {"model.to(" + HalfType(facts) + ")",
                  "in place of autocast, which halves the weights too, and changes the results "
                  "slightly",
                  kRounding}},
       .wont_help = "torch.cuda.empty_cache()"},
      Standing::kAvoidable,
      casts};
}

}  // namespace gpuwatch
