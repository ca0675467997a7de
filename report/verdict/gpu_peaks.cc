#include "report/verdict/gpu_peaks.h"

#include <numeric>
#include <utility>

#include "report/reader/process_reader.h"

namespace gpuwatch {
namespace {

using Holders = std::vector<GpuPeak::Holder>;

// From this time until its next level, one of the holders had at least and at most so much.
struct Level {
  Millis time = 0;
  size_t holder = 0;
  Bytes least = 0;
  Bytes most = 0;
};

bool ReservesAhead(const Memory& memory) {
  return std::ranges::any_of(memory.sites, [](const Site& site) {
    return site.backs_tensors && site.client != Client::kPyTorch &&
           site.client != Client::kDriverPool;
  });
}

// The recent changes are exact. Before them there are only the bounds of each stretch of the
// timeline, and the blocks that were never freed.
void AddLevels(const Memory& memory, size_t holder, std::vector<Level>& levels) {
  // Either the pools count, or what is cut from them.
  const bool by_tensors = ReservesAhead(memory);
  const auto counts = [&](const Site& site) {
    return by_tensors ? !site.backs_tensors : site.layer != Layer::kTensor && !site.pooled;
  };
  Bytes held = 0;
  for (const Site& site : memory.sites) held += counts(site) ? site.live.bytes : 0;
  std::vector<capture::LedgerEntry> changes = memory.recent;
  std::erase_if(changes, [&](auto& change) { return !counts(memory.sites[change.site]); });
  for (const capture::LedgerEntry& change : changes) held -= change.bytes;

  const Series& timeline =
      memory.timelines[by_tensors ? capture::kTensorPeak : capture::kDriverPeak];
  const Sample oldest_recent = {.tick = memory.tick - memory.recent.size() + 1, .floor = held};
  std::vector<Sample> samples = timeline.samples;
  std::erase_if(samples, [&](const Sample& sample) { return sample.tick >= oldest_recent.tick; });
  samples.push_back(oldest_recent);
  auto block = memory.blocks.begin();
  Bytes never_freed = 0;
  for (size_t i = 0; i + 1 < samples.size(); ++i) {
    const Sample& sample = samples[i];
    const Bytes first = timeline.per_sample == 1 ? sample.ceiling : sample.floor;
    const Bytes least = std::min(first, samples[i + 1].floor);
    levels.push_back({sample.time, holder, first, sample.ceiling});
    levels.push_back({sample.time, holder, least, sample.ceiling});
    for (; block != memory.blocks.end() && block->tick < samples[i + 1].tick; ++block) {
      if (!counts(memory.sites[block->site])) continue;
      never_freed += block->bytes;
      levels.push_back({block->time, holder, std::max(least, never_freed), sample.ceiling});
    }
  }
  if (!memory.recent.empty()) levels.push_back({memory.recent.front().time, holder, held, held});
  for (const capture::LedgerEntry& change : changes) {
    held += change.bytes;
    levels.push_back({change.time, holder, held, held});
  }
}

std::vector<Level> LevelsOf(const Holders& holders, const EndTimes& ends) {
  std::vector<Level> levels;
  const auto frames = std::make_shared<FramePool>();
  for (size_t i = 0; i < holders.size(); ++i) {
    const Process* process = holders[i].process;
    const Memory* memory = &process->latest->MemoryOf(holders[i].gpu->ordinal);
    if (holders[i].bytes == 0) continue;
    // The processes of a large run have given up their histories.
    std::optional<Process> whole;
    if (memory->recent.empty()) {
      whole = ReadProcess(process->capture, {}, frames);
      memory = &whole->latest->MemoryOf(memory->ordinal);
    }
    AddLevels(*memory, i, levels);
    const auto seen = ends.find(process->capture.filename());
    if (process->ended >= memory->time) {
      // It keeps its memory for a little longer than its exit handler says.
      levels.push_back({process->ended + 1, i});
    } else if (process->state == ProcessState::kRunning) {
      continue;
    } else if (seen != ends.end() && seen->second >= memory->time) {
      levels.push_back({seen->second, i});
    } else {
      levels.push_back({memory->time, i, 0, levels.back().most});
    }
  }
  std::ranges::stable_sort(levels, {}, &Level::time);
  return levels;
}

Bytes Sum(const std::vector<Bytes>& shares) { return std::reduce(shares.begin(), shares.end()); }

// Each of `holders` comes with its own peak.
GpuPeak JointPeak(Holders holders, const EndTimes& ends) {
  const auto largest = std::ranges::max_element(holders, {}, &GpuPeak::Holder::bytes);
  std::vector<Bytes> best(holders.size());
  best[largest - holders.begin()] = largest->bytes;
  const auto consider = [&](const std::vector<Bytes>& shares) {
    if (Sum(shares) > Sum(best)) best = shares;
  };
  Bytes at_most = largest->bytes;
  const auto levels = holders.size() > 1 ? LevelsOf(holders, ends) : std::vector<Level>();
  std::vector<Bytes> least(holders.size());
  std::vector<Bytes> most(holders.size());
  // What two processes did within one tick of the clock may have come in any order.
  for (auto rest = std::span(levels); !rest.empty();) {
    const std::span tick(rest.begin(),
                         std::ranges::upper_bound(rest, rest[0].time, {}, &Level::time));
    rest = rest.subspan(tick.size());
    std::vector<Bytes> lowest = least;
    std::vector<Bytes> highest = most;
    for (const Level& level : tick) {
      least[level.holder] = level.least;
      most[level.holder] = level.most;
      lowest[level.holder] = std::min(lowest[level.holder], level.least);
      highest[level.holder] = std::max(highest[level.holder], level.most);
    }
    at_most = std::max(at_most, Sum(highest));
    consider(least);
    for (const Level& level : tick) {
      const Bytes own = std::exchange(lowest[level.holder], level.least);
      consider(lowest);
      lowest[level.holder] = own;
    }
  }
  for (size_t i = 0; i < holders.size(); ++i) holders[i].bytes = best[i];
  std::ranges::stable_sort(holders, std::greater(), &GpuPeak::Holder::bytes);
  while (holders.size() > 1 && holders.back().bytes == 0) holders.pop_back();
  return {Sum(best), at_most, holders};
}

}  // namespace

Bytes PeakOf(const Process& process, Ordinal ordinal) {
  const Memory& memory = process.at_peak->MemoryOf(ordinal);
  return ReservesAhead(memory) ? memory.tensors + memory.other : memory.peak_footprint;
}

std::vector<GpuPeak> PeaksOf(const Run& run, const EndTimes& ends) {
  std::map<std::pair<std::string, std::string>, Holders> cards;
  for (const Process& process : run.processes) {
    for (const Gpu& gpu : process.gpus) {
      if (!gpu.used) continue;
      cards[{process.host, gpu.uuid}].push_back({&process, &gpu, PeakOf(process, gpu.ordinal)});
    }
  }
  std::vector<GpuPeak> peaks;
  peaks.reserve(cards.size());
  for (const auto& [card, holders] : cards) peaks.push_back(JointPeak(holders, ends));
  std::ranges::stable_sort(peaks, std::greater(), &GpuPeak::bytes);
  return peaks;
}

}  // namespace gpuwatch
