#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/prose/words.h"

namespace gpuwatch {

std::optional<Claim> MemoryCap(const Facts& facts) {
  const Breakdown& parts = facts.card.breakdown;
  // If the card had no room either, the cap made no difference.
  if (!facts.failure || facts.failure->driver_refused || facts.now.client != Client::kPyTorch ||
      (facts.card.free_known && parts.free < facts.now.requested)) {
    return std::nullopt;
  }
  const Bytes wanted = facts.memory.pool + facts.now.requested;
  const std::string variable = AllocatorVariable(facts.process);
  const Finding finding = {
      .cause = Cause::kMemoryCap,
      .summary = "PyTorch was told to use only a part of the GPU, and has reached that limit.",
      .stack = facts.now.stack,
      .evidence = {absl::StrFormat(
                       "It held %s and refused %s more without asking the driver%s.",
                       Size(facts.memory.pool), Size(facts.now.requested),
                       facts.card.free_known ? ", though " + Size(parts.free) + " was free" : ""),
                   absl::StrFormat("So far it needs %s of the card, and may go on to need more.",
                                   Percent(wanted, facts.card.gpu.total))},
      .fixes = {{absl::StrContains(facts.process.Variable(variable).value_or(""),
                                   "per_process_memory_fraction")
                     ? "raise per_process_memory_fraction in " + variable + ", or remove it"
                     : "torch.cuda.set_per_process_memory_fraction(1.0)",
                 "or as high as you may go, which leaves less for others on this GPU"}},
      .wont_help = "torch.cuda.empty_cache()"};
  // A pile would fill the rest of the card too.
  return Claim{.finding = finding,
               .kind = facts.IsPilingUp() ? Standing::kNeeded : Standing::kDecisive,
               .outside = parts.free};
}

}  // namespace gpuwatch
