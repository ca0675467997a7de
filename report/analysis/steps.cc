#include "report/analysis/steps.h"

#include <array>
#include <span>
#include <utility>

#include "report/analysis/passes.h"

namespace gpuwatch {
namespace {

bool EndsStep(Phase phase) { return phase == Phase::kBackward || phase == Phase::kOptimizer; }

std::vector<Allocation> RecentAllocations(const Memory& memory) {
  const std::vector<Phase> phases = PhasesOf(memory);
  std::vector<Allocation> allocations;
  allocations.reserve(memory.recent.size());
  for (size_t i = 0; i < memory.recent.size(); ++i) {
    const capture::LedgerEntry& change = memory.recent[i];
    if (change.bytes > 0 && !memory.sites[change.site].backs_tensors) {
      allocations.push_back({TickOf(memory, i), change.site, change.bytes, phases[change.site]});
    }
  }
  return allocations;
}

// Where each training step after the first starts: after the last allocation of a backward pass or
// an optimizer that is followed by another forward or backward pass. Indices into `allocations`.
std::vector<size_t> AfterBackward(std::span<const Allocation> allocations, const Stack* now) {
  std::vector<size_t> starts;
  size_t after = 0;  // the latest backward pass or optimizer, if no step has started since
  for (size_t i = 0; i < allocations.size(); ++i) {
    const Phase phase = allocations[i].phase;
    const bool next_backward = after > 0 && phase == Phase::kBackward &&
                               (after < i || allocations[after - 1].phase == Phase::kOptimizer);
    if (after > 0 && (phase == Phase::kForward || next_backward)) {
      starts.push_back(std::exchange(after, 0));
    }
    if (EndsStep(phase)) after = i + 1;
  }
  if (after > 0 && now && !EndsStep(PhaseOf(*now))) starts.push_back(after);
  return starts;
}

// Whether a site that allocates just before the first forward pass makes its batch. A site that has
// never freed anything makes something lasting instead.
bool IsBatch(const Site& site, const Frame* forward) {
  return PhaseOf(*site.stack) == Phase::kOther && site.stack->user &&
         (site.stack->user == forward || site.stack->Has(Tag::kMovesBatch) ||
          site.allocated.count > site.live.count);
}

// Where the first step starts: at the first forward pass, with its batch.
std::optional<size_t> FirstStart(const Memory& memory, std::span<const Allocation> allocations,
                                 const Stack* now) {
  size_t start =
      std::ranges::find(allocations, Phase::kForward, &Allocation::phase) - allocations.begin();
  if (start == allocations.size() && !(now && PhaseOf(*now) == Phase::kForward)) {
    // With no modules there is only the backward pass to go by.
    start =
        std::ranges::find(allocations, Phase::kBackward, &Allocation::phase) - allocations.begin();
    if (start == allocations.size()) return std::nullopt;
    while (start > 0 && IsBatch(memory.sites[allocations[start - 1].site], nullptr)) --start;
    return start;
  }
  const Frame* forward =
      start < allocations.size() ? memory.sites[allocations[start].site].stack->user : now->user;
  while (start > 0 && IsBatch(memory.sites[allocations[start - 1].site], forward)) --start;
  return start;
}

// Chooses the site by which steps are counted. It must allocate equally often in each whole step.
void ChooseClock(const Memory& memory, std::span<const Allocation> allocations,
                 std::span<const size_t> starts, Steps& steps) {
  if (starts.size() < 2) return;
  constexpr size_t kMostCompared = 9;
  starts = starts.last(std::min(starts.size(), kMostCompared));
  std::vector<std::array<int, kMostCompared>> counts(memory.sites.size());
  for (size_t step = 0; step < starts.size(); ++step) {
    const size_t end = step + 1 < starts.size() ? starts[step + 1] : allocations.size();
    for (size_t i = starts[step]; i < end; ++i) ++counts[allocations[i].site][step];
  }
  for (size_t index = 0; index < counts.size(); ++index) {
    const auto count = std::span(counts[index]).first(starts.size());
    if (count[0] == 0 || !std::equal(count.begin(), count.end() - 2, count.begin() + 1)) continue;
    const Site& site = memory.sites[index];
    const int64_t number = (site.allocated.count - count.back()) / count[0] + 1;
    // Prefer the site that allocates least often: one that runs once a step counts correctly even
    // if a step is longer than usual.
    if (!steps.clock || count[0] < steps.clock_rate ||
        (count[0] == steps.clock_rate && number > steps.number)) {
      steps.clock = &site;
      steps.clock_rate = count[0];
      steps.clock_index = index;
      steps.clock_before = site.allocated.count - count.back();
      steps.number = number;
    }
  }
}

void Measure(const Memory& memory, std::vector<Step>& steps) {
  Bytes in_use = memory.tensors + memory.other;
  size_t i = memory.recent.size();
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    Bytes peak = in_use;
    for (const size_t first = step->start - TickOf(memory, 0); i > first; --i) {
      const capture::LedgerEntry& change = memory.recent[i - 1];
      if (!memory.sites[change.site].backs_tensors) in_use -= change.bytes;
      peak = std::max(peak, in_use);
    }
    step->peak = peak;
    step->floor = in_use;
  }
}

}  // namespace

int64_t Steps::At(uint64_t tick) const {
  if (recent.empty()) return 0;
  const int64_t first = number - std::ssize(recent) + 1;
  const auto after = std::ranges::upper_bound(recent, tick, {}, &Step::start);
  if (after != recent.begin()) return first + (after - recent.begin()) - 1;
  if (first == 1 || !clock) return first - 1;
  const auto& samples = clock->history.samples;
  const auto next = std::ranges::upper_bound(samples, tick, {}, &Sample::tick);
  if (next == samples.begin()) return 0;
  const auto per_sample = static_cast<double>(clock->history.per_sample);
  const double before = static_cast<double>(next - samples.begin() - 1) * per_sample;
  const bool in_last = next == samples.end();
  const double length = in_last ? static_cast<double>(clock->allocated.count) - before : per_sample;
  const uint64_t end = std::max(in_last ? clock->last_tick : next->tick, tick + 1);
  const double share =
      static_cast<double>(tick - next[-1].tick) / static_cast<double>(end - next[-1].tick);
  const double step = 1 + (before + share * length) / clock_rate;
  return static_cast<int64_t>(std::clamp(step, 1.0, std::max(1.0, static_cast<double>(first - 1))));
}

int64_t Steps::Since(const Memory& later) const {
  if (!clock) return 0;
  const int64_t made = later.sites[clock_index].allocated.count - clock_before;
  return std::max<int64_t>(made - 1, 0) / static_cast<int64_t>(clock_rate);
}

bool Steps::StillCounts(const Memory& later) const {
  return clock && later.tick <= later.sites[clock_index].last_tick +
                                    2 * (current_start() - recent.end()[-2].start);
}

Steps FindSteps(const Memory& memory, const Stack* now) {
  const std::vector<Allocation> allocations = RecentAllocations(memory);
  const bool whole_run = memory.recent.size() == memory.tick;
  std::vector<size_t> starts = AfterBackward(allocations, now);
  const auto first = whole_run ? FirstStart(memory, allocations, now) : std::nullopt;
  if (first && (starts.empty() || *first < starts.front())) starts.insert(starts.begin(), *first);

  Steps steps = {.runs = Runs(memory)};
  steps.training = std::ranges::count(allocations, Phase::kBackward, &Allocation::phase) > 0;
  bool from_first = whole_run;
  if (auto passes = FindPasses(memory, allocations, starts, now); !passes.empty()) {
    // A loop that began after a backward pass that we can see is counted from there.
    from_first = whole_run || steps.training;
    starts = std::move(passes);
    steps.training = false;
  }
  ChooseClock(memory, allocations, starts, steps);
  steps.number = std::max(from_first ? 0 : steps.number, std::ssize(starts));
  for (const size_t start : starts) {
    steps.recent.push_back(
        {start < allocations.size() ? allocations[start].tick : memory.tick + 1});
  }
  Measure(memory, steps.recent);
  return steps;
}

}  // namespace gpuwatch
