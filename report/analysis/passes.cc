#include "report/analysis/passes.h"

#include <functional>
#include <map>
#include <optional>

namespace gpuwatch {
namespace {

constexpr size_t kFewestPasses = 3;

// A site's returns, as indices. Allocations with no other work between them count as one.
struct Returns {
  uint32_t site = 0;
  std::vector<size_t> at;
  size_t latest = 0;
};

bool InForward(const Allocation& allocation) { return allocation.phase == Phase::kForward; }

// With `across_forward`, only a forward pass counts as other work.
std::vector<Returns> ReturnsOf(std::span<const Allocation> allocations, size_t from, Phase phase,
                               bool across_forward) {
  std::map<uint32_t, Returns> sites;
  size_t last_forward = 0;
  for (size_t i = from; i < allocations.size(); ++i) {
    if (allocations[i].phase == phase) {
      Returns& returns = sites[allocations[i].site];
      returns.site = allocations[i].site;
      if (returns.at.empty() ||
          (across_forward ? last_forward > returns.latest : i > returns.latest + 1)) {
        returns.at.push_back(i);
      }
      returns.latest = i;
    }
    if (InForward(allocations[i])) last_forward = i;
  }
  std::vector<Returns> result;
  for (auto& [site, returns] : sites) result.push_back(std::move(returns));
  std::ranges::sort(result, {}, [](const Returns& returns) { return returns.at.front(); });
  return result;
}

// It has recurred, and isn't overdue, as a site of an earlier loop would be.
bool IsRunning(const Returns& returns, size_t end) {
  if (returns.at.size() < kFewestPasses) return false;
  size_t longest = 0;
  for (size_t i = 1; i < returns.at.size(); ++i) {
    longest = std::max(longest, returns.at[i] - returns.at[i - 1]);
  }
  return end - returns.latest <= 2 * longest;
}

// Sequential calls each of its layers from one line. Their sizes may still repeat once a pass.
std::vector<size_t> OncePerPeriod(std::span<const Allocation> allocations, std::vector<size_t> at) {
  for (size_t period = 1; period <= 64 && 2 * period < at.size(); ++period) {
    const auto same = [&](size_t a, size_t b) {
      return allocations[a].bytes == allocations[b].bytes;
    };
    // Not the first, which also makes libraries' workspaces.
    if (!std::equal(at.begin() + 1, at.end() - period, at.begin() + 1 + period, same)) continue;
    std::vector<size_t> starts;
    for (size_t i = 0; i < at.size(); i += period) starts.push_back(at[i]);
    return starts;
  }
  return at;
}

// A loop over layers needs a weight for each turn. More turns than that are passes.
bool ReusesWeights(const Memory& memory, std::span<const Allocation> loop, size_t turns) {
  size_t weights = 0;
  size_t older = 0;
  for (const capture::Block& block : memory.blocks) {
    const Site& site = memory.sites[block.site];
    if (block.tick >= loop.front().tick) break;
    older += site.layer == Layer::kTensor;
    weights += site.layer == Layer::kTensor && PhaseOf(*site.stack) == Phase::kWeights;
  }
  const size_t layer_calls = std::ranges::count_if(loop, [&](const Allocation& allocation) {
    const Frame* frame = memory.sites[allocation.site].stack->library;
    return frame && (frame->In("/nn/modules/linear.py") || frame->In("/nn/modules/conv.py"));
  });
  // One more, for cuBLAS's workspace.
  return std::max(turns, layer_calls) > (weights > 0 ? weights + 2 : older);
}

// A loop with one allocating line, which is the one that is failing.
std::vector<size_t> OneLineLoop(const Memory& memory, std::span<const Allocation> allocations,
                                const Stack* now) {
  std::vector<size_t> at;
  if (allocations.empty() || allocations.back().phase != Phase::kOther) return at;
  const uint32_t site = allocations.back().site;
  if (now && now->user != memory.sites[site].stack->user) return at;
  for (size_t i = allocations.size(); i > 0 && allocations[i - 1].site == site; --i) {
    at.push_back(i - 1);
  }
  std::ranges::reverse(at);
  return at.size() < kFewestPasses ? std::vector<size_t>{} : at;
}

}  // namespace

std::vector<size_t> FindPasses(const Memory& memory, std::span<const Allocation> allocations,
                               std::span<const size_t> steps, const Stack* now) {
  size_t from = allocations.size();
  while (from > 0 && allocations[from - 1].phase != Phase::kBackward) --from;
  const auto window = allocations.subspan(from);
  const auto running = [&](const Returns& returns) {
    return IsRunning(returns, allocations.size());
  };
  const auto turns = [](const Returns& returns) { return returns.at.size(); };
  if (now && PhaseOf(*now) == Phase::kBackward) return {};

  // The best clock is outside the model, and comes round once for each forward pass.
  std::optional<Returns> clock;
  auto outer = ReturnsOf(allocations, from, Phase::kOther, /*across_forward=*/true);
  std::erase_if(outer, std::not_fn(running));
  if (!outer.empty()) clock = *std::ranges::max_element(outer, {}, turns);
  if (!clock) {
    outer = ReturnsOf(allocations, from, Phase::kOther, /*across_forward=*/false);
    std::erase_if(outer, std::not_fn(running));
    // Lines late in the body are a turn behind the first.
    const size_t fewest = outer.empty() ? 0 : turns(*std::ranges::min_element(outer, {}, turns));
    std::erase_if(outer, [&](const Returns& returns) { return turns(returns) > fewest + 1; });
    if (!outer.empty()) clock = outer.front();
  }
  if (!clock && std::ranges::any_of(window, InForward)) {
    // Failing that, the model's first line. If that ran once, this is one long forward pass.
    const auto inner = ReturnsOf(allocations, from, Phase::kForward, /*across_forward=*/false);
    if (running(inner.front())) {
      clock = inner.front();
      clock->at = OncePerPeriod(allocations, clock->at);
    }
  }
  if (!clock) return OneLineLoop(memory, allocations, now);

  // A loop that also ran within the last whole training step is a part of each.
  if (from > 0 && steps.size() >= 2) {
    const auto last = allocations.subspan(steps.end()[-2], steps.back() - steps.end()[-2]);
    if (std::ranges::count(last, clock->site, &Allocation::site) > 1) return {};
  }
  const bool takes_batches = std::ranges::any_of(
      outer, [&](const Returns& returns) { return IsInput(*memory.sites[returns.site].stack); });
  const bool passes = takes_batches || memory.sites[clock->site].layer != Layer::kTensor ||
                      ReusesWeights(memory, allocations.subspan(clock->at.front()), turns(*clock));
  return passes ? clock->at : std::vector<size_t>{};
}

}  // namespace gpuwatch
