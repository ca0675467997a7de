#include "report/causes/oom.h"

#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

Card CardOf(const Process& process) {
  const Card* card = process.at_oom->CardOf(process.oom->ordinal);
  return card ? *card : Card{};
}

}  // namespace

Bytes Total(const Blocks& blocks) {
  Bytes bytes = 0;
  for (const capture::Block* block : blocks) bytes += block->bytes;
  return bytes;
}

Bytes Mirrored(const Blocks& blocks, const Blocks& others) {
  std::multiset<Bytes> sizes;
  for (const capture::Block* other : others) sizes.insert(other->bytes);
  Bytes bytes = 0;
  for (const capture::Block* block : blocks) {
    // PyTorch may add up to 1 MiB to a large block, to spare splitting it.
    const Bytes slack = block->bytes > kMiB ? kMiB : 0;
    auto twin = sizes.find(block->bytes);
    if (twin == sizes.end()) twin = sizes.lower_bound(block->bytes - slack);
    if (twin == sizes.end() || *twin > block->bytes + slack) continue;
    sizes.erase(twin);
    bytes += block->bytes;
  }
  return bytes;
}

Oom::Oom(const Process& process)
    : process(process),
      failure(*process.oom),
      memory(process.at_oom->MemoryOf(failure.request == Request::kPinned ||
                                              failure.request == Request::kManaged
                                          ? Ordinal::kNone
                                          : failure.ordinal)),
      card(CardOf(process)),
      phase(PhaseOf(*failure.stack)),
      framework(failure.request == Request::kTensor
                    ? std::max(FrameworkOf(*failure.stack), Framework::kPyTorch)
                    : FrameworkOf(*failure.stack)),
      phases(PhasesOf(memory)),
      steps(FindSteps(memory, failure.stack)),
      growth(FindGrowth(memory, steps)) {}

double Oom::Share(Bytes bytes) const {
  return static_cast<double>(bytes) / static_cast<double>(std::max<Bytes>(card.gpu.total, 1));
}

bool Oom::Matters(Bytes bytes, double share) const {
  const Bytes wanted = memory.tensors + memory.other + failure.requested;
  return bytes > 0 && static_cast<double>(bytes) >= share * static_cast<double>(wanted);
}

const Stack* Oom::MainStack(const Blocks& blocks) const {
  // By line, since one line has many sites.
  std::map<const Frame*, Bytes> by_line;
  std::map<uint32_t, Bytes> by_site;
  for (const capture::Block* block : blocks) {
    by_line[memory.sites[block->site].stack->user] += block->bytes;
    by_site[block->site] += block->bytes;
  }
  const auto main = std::ranges::max_element(by_site, {}, [&](const auto& site) {
    return std::pair(by_line[memory.sites[site.first].stack->user], site.second);
  });
  return main == by_site.end() ? failure.stack : memory.sites[main->first].stack;
}

Bytes Oom::RequestAt(const std::vector<Growth>& sites) const {
  const bool there = std::ranges::any_of(sites, [&](const Growth& part) {
    return part.site->stack->user == failure.stack->user &&
           part.site->stack->library == failure.stack->library;
  });
  return there ? failure.requested : 0;
}

std::string UnusualStep(const Oom& oom) {
  const auto& steps = oom.steps.recent;
  // A line that no earlier step ran may lie after the loop.
  const auto ran_before = [&](const Site& site) {
    return site.stack->user == oom.failure.stack->user &&
           oom.steps.At(site.first_tick) < oom.steps.number;
  };
  if (steps.size() < 3 || std::ranges::none_of(oom.memory.sites, ran_before)) return "";
  std::vector<Bytes> sizes;
  for (size_t i = 0; i + 1 < steps.size(); ++i) sizes.push_back(steps[i].peak - steps[i].floor);
  std::ranges::sort(sizes);
  const Bytes usual = std::max<Bytes>(sizes[(sizes.size() - 1) / 2], 1);
  const Bytes now =
      oom.memory.tensors + oom.memory.other + oom.failure.requested - steps.back().floor;
  const double times = static_cast<double>(now) / static_cast<double>(usual);
  if (times < 1.3) return "";
  return absl::StrFormat("Step %d was at least %.1f times the usual size of %s.", oom.steps.number,
                         times, Size(usual));
}

}  // namespace gpuwatch
