#include "report/reader/ledger_reader.h"

#include <algorithm>
#include <map>

namespace gpuwatch {
namespace {

// For each library that has told of its tensors, the most that one of its sites has held.
using Pools = std::map<Client, Bytes>;

Pools PoolsOf(const LedgerCopy& raw, bool has_limit) {
  Pools pools;
  for (const capture::Site& site : raw.sites) {
    if (site.layer == Layer::kTensor) {
      pools[site.client] = std::max(pools[site.client], site.peak_bytes);
    } else if (has_limit && site.client == Client::kJax) {
      // JAX has told us of its pool, though its first array may have been the one that failed.
      pools.try_emplace(site.client);
    }
  }
  return pools;
}

template <int N>
Series ReadSeries(const CaptureFile& file, const capture::Series<N>& raw) {
  file.Require(raw.shift < 48);
  Series series = {.per_sample = uint64_t{1} << raw.shift};
  const uint64_t count = raw.allocations == 0 ? 0 : ((raw.allocations - 1) >> raw.shift) + 1;
  series.samples.reserve(std::min<uint64_t>(count, N));
  for (uint64_t i = 0; i < std::min<uint64_t>(count, N); ++i) {
    const Sample& sample = raw.samples[i];
    series.samples.push_back({sample.tick, file.Amount(sample.time), file.Amount(sample.floor),
                              file.Amount(sample.ceiling), file.Amount(sample.largest)});
  }
  return series;
}

Holding Checked(const CaptureFile& file, const Holding& holding) {
  return {std::max<Bytes>(file.Amount(holding.bytes), 0),
          std::max<int64_t>(file.Amount(holding.count), 0)};
}

Site ReadSite(CaptureFile& file, StackReader& stacks, const LedgerCopy& raw,
              const capture::Site& site, const Pools& pools) {
  file.Require(site.layer <= Layer::kPinned && site.client <= Client::kLast &&
               site.origin.gradients <= Gradients::kOff);

  Site read = {.stack = stacks.Read(site.origin),
               .layer = site.layer,
               .client = site.client,
               .gradients = stacks.GradientsAt(site.origin),
               .backs_tensors =
                   site.client == Client::kDriverPool ||
                   (site.layer == Layer::kDevice && !site.pooled && pools.contains(site.client)),
               .pooled = site.pooled != 0,
               .api = file.Text(site.api),
               .ordinal = site.ordinal,
               .live = Checked(file, site.unlisted),
               .allocated = {std::max<Bytes>(site.allocated.bytes, 0),
                             Checked(file, {0, site.allocated.count}).count},
               .peak_bytes = file.Amount(site.peak_bytes),
               .first_tick = site.first_tick,
               .last_tick = site.last_tick};
  if (site.history != 0) {
    read.history = ReadSeries(file, raw.histories[site.history - 1]);
  } else if (site.allocated.count == 1) {
    read.history.samples = {
        {site.first_tick, file.Amount(site.first_time), 0, read.peak_bytes, read.peak_bytes}};
  }
  return read;
}

void Total(const CaptureFile& file, Memory& memory) {
  memory.tensors = memory.pool = memory.other = memory.pooled = 0;
  for (const Site& site : memory.sites) {
    Bytes& sum = site.layer == Layer::kTensor ? memory.tensors
                 : site.backs_tensors         ? memory.pool
                                              : memory.other;
    sum = file.Amount(sum + site.live.bytes);
    if (site.pooled && site.layer != Layer::kTensor) memory.pooled += site.live.bytes;
  }
}

// A site's own sum may be off by a change in a copy that isn't exact, or in a capture of version 1.
void AddBlocks(const CaptureFile& file, std::vector<capture::Block> blocks, Memory& memory) {
  for (const capture::Block& block : blocks) {
    Site& site = memory.sites[block.site];
    site.live.bytes = file.Amount(site.live.bytes + file.Amount(block.bytes));
    ++site.live.count;
    site.peak_bytes = std::max(site.peak_bytes, site.live.bytes);
    site.oldest = std::min(site.oldest ? site.oldest : INT64_MAX, file.Amount(block.time));
  }
  std::ranges::sort(blocks, {}, &capture::Block::tick);
  memory.blocks = std::move(blocks);
}

void AddRecent(const CaptureFile& file, std::vector<capture::LedgerEntry> changes, Memory& memory) {
  for (const capture::LedgerEntry& change : changes) (void)file.Amount(change.bytes);
  memory.recent = std::move(changes);
  if (!memory.recent.empty()) memory.time = file.Amount(memory.recent.back().time);
}

Memory AtPeak(const CaptureFile& file, const LedgerCopy& raw, const Memory& now, int kind) {
  const capture::Peak& peak = raw.totals.peaks[kind];
  Memory memory = {.ordinal = now.ordinal,
                   .tick = peak.tick,
                   .time = file.Amount(peak.time),
                   .sites = now.sites,
                   .pool_client = now.pool_client,
                   .pool_limit = now.pool_limit,
                   .peak_tensors = now.peak_tensors,
                   .peak_footprint = now.peak_footprint,
                   .spill = now.spill};
  memory.spill.bytes = now.spill.peak;
  for (size_t i = 0; i < memory.sites.size(); ++i) {
    if (raw.sites[i].changed_tick <= peak.tick) continue;
    memory.sites[i].live = Checked(file, raw.sites[i].at_peak[kind]);
    memory.sites[i].oldest = 0;
  }
  Total(file, memory);
  return memory;
}

LedgerViews ReadLedger(CaptureFile& file, StackReader& stacks, LedgerCopy raw, Ordinal ordinal) {
  Memory now = ReadMemory(file, stacks, raw, ordinal);
  // The peak is the one of the two moments at which more was in use. Idle cache isn't use.
  Memory tensors = AtPeak(file, raw, now, capture::kTensorPeak);
  Memory driver = AtPeak(file, raw, now, capture::kDriverPeak);
  const bool by_driver = driver.tensors + driver.other > tensors.tensors + tensors.other;
  Memory& peak = by_driver ? driver : tensors;
  return {std::move(now), std::move(peak)};
}

Ordinal OrdinalOfLedger(int index) {
  return index == capture::kHostLedger ? Ordinal::kNone : Ordinal{index};
}

}  // namespace

Memory ReadMemory(CaptureFile& file, StackReader& stacks, LedgerCopy& raw, Ordinal ordinal) {
  const capture::LedgerTotals& totals = raw.totals;
  Memory now = {.ordinal = ordinal, .tick = totals.ticks};
  file.Require(totals.ticks < uint64_t{1} << 48);
  if (ordinal != Ordinal::kNone) {
    now.pool_limit =
        std::max<Bytes>(file.Amount(file.header().pool_limits[static_cast<int>(ordinal)]), 0);
  }
  const Pools pools = PoolsOf(raw, now.pool_limit > 0);
  const bool has_tensors = !pools.empty();
  if (has_tensors)
    now.pool_client = std::ranges::max_element(pools, {}, &Pools::value_type::second)->first;
  now.sites.reserve(raw.sites.size());
  for (const auto& site : raw.sites) now.sites.push_back(ReadSite(file, stacks, raw, site, pools));
  AddBlocks(file, std::move(raw.blocks), now);
  AddRecent(file, std::move(raw.recent), now);
  Total(file, now);
  for (int kind = 0; kind < capture::kPeakKinds; ++kind) {
    now.timelines[kind] = ReadSeries(file, totals.timelines[kind]);
  }
  const auto size = [&](Bytes bytes) { return std::max<Bytes>(file.Amount(bytes), 0); };
  now.spill = {size(raw.spill.bytes), size(raw.spill.peak), size(raw.spill.limit),
               raw.spill.limit_reached != 0, std::move(raw.last_spilled)};
  for (capture::SpilledSite& spilled : now.spill.last)
    spilled.bytes = std::min(size(spilled.bytes), now.spill.peak);
  const Bytes peak_pooled =
      std::max(file.Amount(totals.peaks[capture::kTensorPeak].bytes), now.tensors);
  now.peak_tensors = has_tensors ? peak_pooled : 0;
  now.peak_footprint = std::max(
      {file.Amount(totals.peaks[capture::kDriverPeak].bytes), now.footprint(), peak_pooled});
  return now;
}

std::vector<LedgerViews> ReadLiveLedgers(CaptureFile& file, StackReader& stacks) {
  std::vector<LedgerViews> ledgers;
  for (int index = 0; index < capture::kLedgers; ++index) {
    const uint64_t offset = file.header().states[capture::kLive].ledgers[index];
    if (offset == 0) continue;
    ledgers.push_back(ReadLedger(file, stacks, CopyLedger(file, offset), OrdinalOfLedger(index)));
  }
  return ledgers;
}

std::optional<std::vector<LedgerViews>> ReadFrozenLedgers(CaptureFile& file, StackReader& stacks,
                                                          capture::StateKind state,
                                                          uint64_t failure) {
  std::vector<LedgerViews> ledgers;
  for (int index = 0; index < capture::kLedgers; ++index) {
    const uint64_t offset = file.header().StateOf(state).ledgers[index];
    if (offset == 0) continue;
    LedgerCopy raw = CopyLedger(file, offset);
    if (!raw.exact) return std::nullopt;
    ledgers.push_back(ReadLedger(file, stacks, std::move(raw), OrdinalOfLedger(index)));
  }
  file.RereadHeader();
  if (file.header().StateOf(state).failure != failure) return std::nullopt;
  return ledgers;
}

Bytes RoundingOf(const Memory& memory) {
  const auto to_page = [](Bytes bytes) { return -bytes & (2 * kMiB - 1); };
  Bytes rounding = 0;
  Bytes small = 0;
  for (const capture::Block& block : memory.blocks) {
    if (memory.sites[block.site].layer != Layer::kDevice || memory.sites[block.site].pooled)
      continue;
    if (block.bytes > kMiB) {
      rounding += to_page(block.bytes);
    } else {
      small += block.bytes;
    }
  }
  return rounding + to_page(small);
}

}  // namespace gpuwatch
