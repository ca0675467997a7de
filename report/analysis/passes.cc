#include "report/analysis/passes.h"

#include <cmath>
#include <map>
#include <optional>

#include "report/analysis/python_source.h"

namespace gpuwatch {
namespace {

// Two turns are a loop only if each runs a model.
constexpr size_t kFewestPasses = 3;
// A loss may need a few forward passes.
constexpr size_t kMostForOneLoss = 8;

// A site's returns, as indices. Allocations with no other work between them count as one.
struct Returns {
  uint32_t site = 0;
  std::vector<size_t> at;
  size_t latest = 0;
};

bool InForward(const Allocation& allocation) { return allocation.phase == Phase::kForward; }

bool IsLayerCall(const Site& site) {
  const Frame* frame = site.stack->library;
  return frame && (frame->In("/nn/modules/linear.py") || frame->In("/nn/modules/conv.py"));
}

std::vector<size_t> EveryNth(const std::vector<size_t>& at, size_t n) {
  std::vector<size_t> some;
  for (size_t i = 0; i < at.size(); i += n) some.push_back(at[i]);
  return some;
}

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
  result.reserve(sites.size());
  for (auto& [site, returns] : sites) result.push_back(std::move(returns));
  std::ranges::sort(result, {}, [](const Returns& returns) { return returns.at.front(); });
  return result;
}

// It has recurred, and isn't overdue, as a site of an earlier loop would be.
bool IsRunning(const Returns& returns, size_t end, size_t fewest) {
  if (returns.at.size() < fewest) return false;
  size_t longest = 0;
  for (size_t i = 1; i < returns.at.size(); ++i) {
    longest = std::max(longest, returns.at[i] - returns.at[i - 1]);
  }
  return end - returns.latest <= 2 * longest;
}

// Sequential calls each of its layers from one line. Their sizes may still repeat once a pass.
size_t PeriodOfSizes(std::span<const Allocation> allocations, const std::vector<size_t>& at) {
  const auto same = [&](size_t a, size_t b) {
    return allocations[a].bytes == allocations[b].bytes;
  };
  for (size_t period = 1; period <= 64 && 2 * period < at.size(); ++period) {
    // Not the first, which also makes libraries' workspaces.
    if (std::equal(at.begin() + 1, at.end() - period, at.begin() + 1 + period, same)) return period;
  }
  return 1;
}

// How many times over a loop has gone through the model's weights. A loop over layers has a
// weight for each turn, so gives 1 at most.
double TimesThroughWeights(const Memory& memory, std::span<const Allocation> loop, size_t turns) {
  size_t matrices = 0;
  size_t older = 0;
  Bytes previous = 0;
  for (const capture::Block& block : memory.blocks) {
    const Site& site = memory.sites[block.site];
    if (block.tick >= loop.front().tick) break;
    older += site.layer == Layer::kTensor;
    // Biases and norms follow a far larger matrix.
    const bool is_weight = site.layer == Layer::kTensor && PhaseOf(*site.stack) == Phase::kWeights;
    if (!is_weight) continue;
    const bool follows = 8 * block.bytes <= previous && block.bytes < kMiB;
    matrices += !follows;
    if (!follows) previous = block.bytes;
  }
  // One call may also make copies, casts and a workspace.
  constexpr size_t kMostPerCall = 5;
  size_t calls = 0;
  size_t run = 0;
  for (size_t i = 0; i < loop.size(); ++i) {
    run = i > 0 && loop[i].site == loop[i - 1].site ? run + 1 : 0;
    calls += IsLayerCall(memory.sites[loop[i].site]) && run % kMostPerCall == 0;
  }
  if (matrices > 0 && calls > 0) return static_cast<double>(calls) / static_cast<double>(matrices);
  return static_cast<double>(turns) /
         static_cast<double>(std::max<size_t>(matrices > 0 ? matrices : older, 1));
}

// A loop with one allocating line, which is the one that is failing.
std::vector<size_t> OneLineLoop(const Memory& memory, std::span<const Allocation> allocations,
                                const Stack* now) {
  std::vector<size_t> at;
  if (allocations.empty() || allocations.back().phase != Phase::kOther) return at;
  const uint32_t site = allocations.back().site;
  const Stack& stack = *memory.sites[site].stack;
  if ((now && now->user != stack.user) || !MayBeInLoop(stack)) return at;
  for (size_t i = allocations.size(); i > 0 && allocations[i - 1].site == site; --i) {
    at.push_back(i - 1);
  }
  std::ranges::reverse(at);
  return at.size() < kFewestPasses ? std::vector<size_t>{} : at;
}

struct Loop {
  Returns clock;  // of a site that comes round once a turn
  bool takes_batches = false;
};

std::optional<Loop> LoopOutsideModel(const Memory& memory, std::span<const Allocation> allocations,
                                     size_t from, bool across_forward) {
  auto sites = ReturnsOf(allocations, from, Phase::kOther, across_forward);
  std::erase_if(sites, [&](const Returns& returns) {
    return !IsRunning(returns, allocations.size(), across_forward ? 2 : kFewestPasses);
  });
  if (sites.empty()) return std::nullopt;
  const auto turns = [](const Returns& returns) { return returns.at.size(); };
  // Around a model the turn is a forward pass. With none it is the outermost loop's, whose late
  // lines are a turn behind its first.
  const size_t fewest = turns(*std::ranges::min_element(sites, {}, turns));
  const auto clock =
      across_forward
          ? std::ranges::max_element(sites, {}, turns)
          : std::ranges::find_if(sites, [&](auto& site) { return turns(site) <= fewest + 1; });
  return Loop{*clock, std::ranges::any_of(sites, [&](const Returns& returns) {
                return IsInput(*memory.sites[returns.site].stack);
              })};
}

// The model's first line. If that ran once, this is one long forward pass.
std::optional<Loop> LoopOfModel(const Memory& memory, std::span<const Allocation> allocations,
                                size_t from) {
  auto sites = ReturnsOf(allocations, from, Phase::kForward, /*across_forward=*/false);
  if (sites.empty() || !IsRunning(sites.front(), allocations.size(), 2)) return std::nullopt;
  Returns& first = sites.front();
  size_t period = PeriodOfSizes(allocations, first.at);
  if (period == 1 && IsLayerCall(memory.sites[first.site])) {
    const double passes =
        TimesThroughWeights(memory, allocations.subspan(first.at.front()), first.at.size());
    period = std::max<size_t>(std::lround(static_cast<double>(first.at.size()) / passes), 1);
  }
  first.at = EveryNth(first.at, period);
  return first.at.size() < 2 ? std::nullopt : std::optional(Loop{first});
}

// Whether the loop is a part of one training step: over layers, time steps or a loss's views.
bool IsWithinStep(const Memory& memory, std::span<const Allocation> allocations,
                  std::span<const size_t> steps, const Loop& loop) {
  const Site& site = memory.sites[loop.clock.site];
  if (site.layer != Layer::kTensor) return false;
  if (!MayBeInLoop(*site.stack)) return true;
  if (steps.size() >= 2) {
    const auto last = allocations.subspan(steps.end()[-2], steps.back() - steps.end()[-2]);
    if (std::ranges::count(last, loop.clock.site, &Allocation::site) > 1 &&
        steps.back() <= loop.clock.at.front())
      return true;
  }
  const size_t turns = loop.clock.at.size();
  const bool before_backward = site.stack->Find([](const Frame& frame) {
    return frame.code == Code::kUser && IsFollowedBy(frame, "backward(");
  });
  if (before_backward && (turns <= kMostForOneLoss || !loop.takes_batches)) return true;
  return !loop.takes_batches &&
         TimesThroughWeights(memory, allocations.subspan(loop.clock.at.front()), turns) <= 1;
}

}  // namespace

std::vector<size_t> FindPasses(const Memory& memory, std::span<const Allocation> allocations,
                               std::span<const size_t> steps, const Stack* now) {
  if (now && PhaseOf(*now) == Phase::kBackward) return {};
  size_t from = allocations.size();
  while (from > 0 && allocations[from - 1].phase != Phase::kBackward) --from;
  // The call that is being made may be the second turn's first.
  std::vector<Allocation> all;
  all.reserve(allocations.size() + 1);
  all.assign(allocations.begin(), allocations.end());
  const auto same =
      std::find_if(all.rbegin(), all.rend() - from, [&](const Allocation& allocation) {
        const Stack& stack = *memory.sites[allocation.site].stack;
        return now && stack.user == now->user && stack.library == now->library;
      });
  if (same != all.rend() - from)
    all.push_back({memory.tick + 1, same->site, same->bytes, same->phase});

  auto loop = LoopOutsideModel(memory, all, from, /*across_forward=*/true);
  if (!loop) loop = LoopOutsideModel(memory, all, from, /*across_forward=*/false);
  if (!loop) loop = LoopOfModel(memory, all, from);
  if (!loop) return OneLineLoop(memory, all, now);
  return IsWithinStep(memory, all, steps, *loop) ? std::vector<size_t>{} : loop->clock.at;
}

}  // namespace gpuwatch
