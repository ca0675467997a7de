#include "report/analysis/growth.h"

#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <span>

namespace gpuwatch {
namespace {

// What one site did lately.
struct Activity {
  std::vector<const capture::Block*> blocks;  // live, oldest first
  std::vector<Bytes> sizes;                   // of its recent allocations
  std::vector<uint64_t> ticks;
  Bytes net = 0;  // over the last few whole steps
};

// Steps vary, so a rate is taken over several. Returns how many.
int64_t Gather(const Memory& memory, const Steps& steps, std::map<uint32_t, Activity>& sites) {
  for (const capture::Block& block : memory.blocks) {
    if (!memory.sites[block.site].backs_tensors) sites[block.site].blocks.push_back(&block);
  }
  const int64_t span = std::ssize(steps.recent) / 2;
  const uint64_t from = span > 0 ? steps.recent.end()[-1 - span].start : 0;
  for (size_t i = 0; i < memory.recent.size(); ++i) {
    const capture::Change& change = memory.recent[i];
    const auto found = sites.find(change.site);
    if (found == sites.end()) continue;
    const uint64_t tick = TickOf(memory, i);
    if (tick >= from && tick < steps.current_start()) found->second.net += change.bytes;
    if (change.bytes < 0) continue;
    found->second.sizes.push_back(change.bytes);
    found->second.ticks.push_back(tick);
  }
  return span;
}

// How many tensors the site makes anew in each step. In the middle of one, twice as many are alive.
size_t RoundOf(const Activity& activity, const Steps& steps) {
  if (steps.recent.size() >= 2) {
    const auto at = [&](const Step& step) {
      return std::ranges::lower_bound(activity.ticks, step.start);
    };
    const size_t made = at(steps.recent.back()) - at(steps.recent.end()[-2]);
    if (made > 0 && made <= activity.blocks.size()) return made;
  }
  return activity.blocks.size();
}

// The site has kept making larger blocks, and dropping the old ones.
std::optional<Growth> Replacement(const Site& site, const Activity& activity, const Steps& steps) {
  const auto& sizes = activity.sizes;
  const size_t round = RoundOf(activity, steps);
  if (sizes.size() <= activity.blocks.size() || sizes.size() < 2 * round) return std::nullopt;
  // PyTorch hands out a cached block whole when it is less than this much too large.
  constexpr Bytes kSlack = kMiB;
  size_t first = sizes.size();
  while (first > round && sizes[first - 1] + kSlack >= sizes[first - 1 - round]) --first;
  first -= round;
  const size_t rounds = (sizes.size() - first) / round;
  if (rounds < 2) return std::nullopt;
  const size_t start = sizes.size() - rounds * round;
  const auto of_round = [&](size_t index) {
    return std::span(sizes).subspan(start + index * round, round);
  };
  const auto total = [&](size_t index) {
    return std::reduce(of_round(index).begin(), of_round(index).end());
  };
  const Bytes oldest = total(0);
  const Bytes middle = total((rounds - 1) / 2);
  const Bytes newest = total(rounds - 1);
  const Bytes largest = std::ranges::max(of_round(rounds - 1));
  // One jump is an odd batch. Two sizes are a trend only for a site that has made no others.
  const bool steady =
      rounds == 2 ? site.allocated.count < static_cast<int64_t>(3 * round) && oldest < newest
                  : oldest < middle && middle < newest;
  const Bytes at_first =
      site.history.samples.empty() ? largest : site.history.samples.front().largest;
  if (!steady || (4 * (newest - oldest) < newest && 4 * (largest - at_first) < largest))
    return std::nullopt;
  const int64_t span =
      steps.At(activity.ticks.back()) - steps.At(activity.ticks[start + round - 1]);
  return Growth{
      .site = &site,
      .replaces = true,
      .bytes = site.live.bytes,
      .count = static_cast<int64_t>(round),
      .size = newest,
      .largest = largest,
      .per_step = (newest - oldest) / (span > 0 ? span : static_cast<int64_t>(rounds - 1)),
      .since_step =
          std::max<int64_t>(steps.At(first > 0 ? activity.ticks[first] : site.first_tick), 1)};
}

// Blocks from three or more earlier steps are alive, and their number hasn't levelled off.
std::optional<Growth> Retention(const Site& site, const Activity& activity, const Steps& steps,
                                int64_t span) {
  Growth growth = {.site = &site};
  std::set<int64_t> born_in;
  for (const capture::Block* block : activity.blocks) {
    const int64_t step = steps.At(block->tick);
    if (step == 0 || step == steps.number) continue;
    born_in.insert(step);
    growth.bytes += block->bytes;
    growth.largest = std::max(growth.largest, block->bytes);
    ++growth.count;
  }
  // With no backward pass to release it, even two steps' worth is a trend.
  if (born_in.size() < (steps.training ? 3 : 2)) return std::nullopt;
  const int64_t oldest = *born_in.begin();
  const int64_t newest = *born_in.rbegin();
  const int64_t gap = (newest - oldest) / (std::ssize(born_in) - 1);
  const bool stopped = steps.number - newest > 2 * gap + 1;
  // A bounded buffer gains no more than it drops.
  const bool bounded = newest >= steps.number - span && activity.net <= 0;
  if (stopped || bounded) return std::nullopt;
  growth.size = growth.bytes;
  growth.since_step = oldest;
  growth.per_step = growth.bytes / std::max<int64_t>(newest - oldest + gap, 1);
  return growth;
}

}  // namespace

std::vector<Growth> FindGrowth(const Memory& memory, const Steps& steps) {
  std::map<uint32_t, Activity> sites;
  const int64_t span = Gather(memory, steps, sites);
  std::vector<Growth> found;
  for (const auto& [index, activity] : sites) {
    const Site& site = memory.sites[index];
    auto growth = Retention(site, activity, steps, span);
    if (!growth) growth = Replacement(site, activity, steps);
    if (growth) found.push_back(*growth);
  }
  std::ranges::stable_sort(found, std::greater(), &Growth::bytes);
  return found;
}

Growth Sum(const std::vector<Growth>& parts) {
  if (parts.empty()) return {};
  Growth sum = parts.front();
  for (size_t i = 1; i < parts.size(); ++i) {
    sum.bytes += parts[i].bytes;
    sum.size += parts[i].size;
    sum.count += parts[i].count;
    sum.per_step += parts[i].per_step;
    sum.largest = std::max(sum.largest, parts[i].largest);
  }
  return sum;
}

}  // namespace gpuwatch
