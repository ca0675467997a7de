#include "report/reader/ledger_copy.h"

#include <algorithm>
#include <cstddef>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "interpose/capture/accounting.h"

namespace gpuwatch {
namespace {

using capture::Block;
using capture::kRecentChanges;
using capture::kTailLength;
using capture::Ledger;
using capture::LedgerEntry;
using capture::TailEntry;

constexpr uint64_t kMostTicks = uint64_t{1} << 48;

// Changes with anything that the library does to the tables, but not as it appends to the tail.
auto ProgressOf(CaptureFile& file, uint64_t offset) {
  const auto tail = file.Read<capture::Tail>(offset + offsetof(Ledger, tail));
  const auto ticks = file.Read<uint64_t>(offset + offsetof(Ledger, totals) +
                                         offsetof(capture::LedgerTotals, ticks));
  return std::tuple(ticks, tail.folded, tail.undo.entry, tail.undo.ticks);
}

bool HasUnfinishedChange(const capture::Tail& tail) { return tail.undo.entry == tail.folded + 1; }

// The last `most` changes up to a tick, oldest first, as far back as the ring still has them.
std::vector<LedgerEntry> ReadRecent(CaptureFile& file, const capture::Table<LedgerEntry>& ring,
                                    uint64_t tick, uint64_t most) {
  const uint64_t count = std::min({tick, most, kRecentChanges});
  const uint64_t start = (tick - count) % kRecentChanges;
  const uint64_t before_wrap = std::min(count, kRecentChanges - start);
  if (start + before_wrap > ring.count) return {};
  std::vector<LedgerEntry> changes(count);
  file.ReadPart(ring, start, std::span(changes).first(before_wrap));
  file.ReadPart(ring, 0, std::span(changes).subspan(before_wrap));
  auto first = changes.end();
  while (first != changes.begin() && first[-1].tick == static_cast<uint32_t>(tick)) --first, --tick;
  changes.erase(changes.begin(), first);
  return changes;
}

std::vector<TailEntry> ReadTail(CaptureFile& file, const capture::Tail& tail) {
  const uint64_t count = tail.appended - tail.folded;
  if (count == 0 || count > kTailLength) return {};
  const uint64_t start = tail.folded % kTailLength;
  const uint64_t before_wrap = std::min(count, kTailLength - start);
  std::vector<TailEntry> entries(count);
  file.ReadArray(tail.entries + start * sizeof(TailEntry), std::span(entries).first(before_wrap));
  file.ReadArray(tail.entries, std::span(entries).subspan(before_wrap));
  return entries;
}

// Extend trusts a series, and this one comes from a file.
template <int N>
void RequireSound(const CaptureFile& file, const capture::Series<N>& series) {
  file.Require(series.shift < 48 && series.allocations <= uint64_t{N} << series.shift);
}

template <int N>
void TakeBackSample(const CaptureFile& file, capture::Series<N>& series, uint64_t allocations) {
  series.allocations = allocations;
  RequireSound(file, series);
  if (series.merging != 0) capture::MergeNeighbours(series);
}

void TakeBack(const CaptureFile& file, const capture::Undo& undo, LedgerCopy& copy) {
  file.Require(undo.site_index < copy.sites.size());
  for (int kind = 0; kind < capture::kPeakKinds; ++kind) {
    copy.totals.held[kind] = undo.held[kind];
    copy.totals.peaks[kind] = undo.peaks[kind];
    TakeBackSample(file, copy.totals.timelines[kind], undo.timeline_allocations[kind]);
  }
  copy.sites[undo.site_index] = undo.site;
  if (undo.site.history != 0 && undo.site.history <= copy.histories.size()) {
    TakeBackSample(file, copy.histories[undo.site.history - 1], undo.site.allocated.count);
  }
  if (undo.block.tick > undo.ticks) return;
  std::erase_if(copy.blocks, [&](const Block& block) { return block.tick == undo.block.tick; });
  copy.blocks.push_back(undo.block);
}

// The histories as capture::Account wants them.
struct Histories {
  [[nodiscard]] size_t size() const { return all.size(); }
  capture::History& operator[](size_t index) { return all[index]; }
  bool Append(const capture::History& history) {
    if (wanted) all.push_back(history);
    return wanted;
  }

  std::vector<capture::History>& all;
  bool wanted;
};

void Account(const CaptureFile& file, LedgerEntry change, LedgerParts parts, LedgerCopy& copy) {
  Histories histories = {copy.histories, parts.histories};
  file.Require(change.site < copy.sites.size());
  capture::Site& site = copy.sites[change.site];
  const capture::PeakKind kind = capture::PeakKindOf(site);
  // So that no sum can overflow. A site that allocates for weeks does pass Amount's bound.
  site.allocated.bytes = std::clamp<Bytes>(site.allocated.bytes, 0, INT64_MAX / 2);
  for (const int64_t amount : {change.bytes, site.live.bytes, site.live.count, site.allocated.count,
                               copy.totals.held[kind]}) {
    (void)file.Amount(amount);
  }
  RequireSound(file, copy.totals.timelines[kind]);
  if (site.history != 0) RequireSound(file, histories[site.history - 1]);
  capture::Account(copy.totals, site, histories, change.bytes, change.time);
  change.tick = static_cast<uint32_t>(++copy.totals.ticks);
  copy.recent.push_back(change);
}

void Allocate(const CaptureFile& file, Block block, LedgerParts parts, LedgerCopy& copy) {
  file.Require(block.bytes > 0);
  Account(file, {block.address, block.bytes, block.site, 0, block.time}, parts, copy);
  block.tick = copy.totals.ticks;
  copy.blocks.push_back(block);
}

// Does to the copy what the library's Ledger::FoldTail would have done to the capture.
void FoldTail(const CaptureFile& file, const std::vector<TailEntry>& entries, LedgerParts parts,
              LedgerCopy& copy) {
  if (entries.empty()) return;
  // For each address in the tail, 1 + the index of the tensor that is there, or 0.
  std::unordered_map<uint64_t, size_t> tensor_at;
  for (const TailEntry& entry : entries) tensor_at[entry.address] = 0;
  for (size_t i = 0; i < copy.blocks.size(); ++i) {
    const capture::Site& site = copy.sites[copy.blocks[i].site];
    const auto found = tensor_at.find(copy.blocks[i].address);
    if (found != tensor_at.end() && site.layer == capture::Layer::kTensor && !site.pooled) {
      found->second = i + 1;
    }
  }
  for (const TailEntry& entry : entries) {
    size_t& place = tensor_at[entry.address];
    if (place != 0) {
      Block& block = copy.blocks[std::exchange(place, 0) - 1];
      Account(file, {block.address, -block.bytes, block.site, 0, entry.time}, parts, copy);
      block.bytes = 0;
    }
    if (entry.bytes <= 0) continue;
    Allocate(file, {entry.bytes, entry.address, entry.site, 0, entry.time}, parts, copy);
    place = copy.blocks.size();
  }
  std::erase_if(copy.blocks, [](const Block& block) { return block.bytes == 0; });
}

// Leaves out what was made after the copy's moment, so that no byte is counted twice.
void KeepWhatIsWhole(const CaptureFile& file, LedgerCopy& copy) {
  std::erase_if(copy.blocks, [&](const Block& block) {
    if (block.bytes <= 0 || block.tick > copy.totals.ticks) return true;
    // A frozen state has no sites for a moment while it is written over.
    file.Require(block.site < copy.sites.size() || !copy.exact);
    return block.site >= copy.sites.size();
  });
  for (capture::Site& site : copy.sites) {
    if (site.history > copy.histories.size()) site.history = 0;
  }
  const auto names_no_site = [&](const LedgerEntry& change) {
    return change.site >= copy.sites.size();
  };
  copy.recent.erase(copy.recent.begin(),
                    std::find_if(copy.recent.rbegin(), copy.recent.rend(), names_no_site).base());
}

}  // namespace

// A running process doesn't wait for us. A pass during which it left the tables alone is exact.
LedgerCopy CopyLedger(CaptureFile& file, uint64_t offset, LedgerParts parts) {
  for (int attempts = 5;; --attempts) {
    const auto progress = ProgressOf(file, offset);
    const auto ledger = file.Read<Ledger>(offset);
    const bool unfinished = HasUnfinishedChange(ledger.tail);
    const uint64_t ticks = unfinished ? ledger.tail.undo.ticks : ledger.totals.ticks;
    LedgerCopy copy = {.totals = ledger.totals, .blocks = file.Read(ledger.blocks)};
    // An unfinished change may have begun to write over the oldest of the recent ones.
    copy.recent = ReadRecent(file, ledger.recent, ticks,
                             std::min(parts.recent_changes, kRecentChanges - unfinished));
    const auto tail = ReadTail(file, ledger.tail);
    // Sites come last, so that the copy has each one that the other parts name.
    const auto later = file.Read<Ledger>(offset);
    copy.sites = file.Read(later.sites);
    copy.spill = later.spill;
    copy.last_spilled = file.Read(later.spill.last);
    if (parts.histories) copy.histories = file.Read(later.histories);
    copy.exact = ProgressOf(file, offset) == progress && ticks != capture::kBeingFrozen;
    if (!copy.exact && attempts > 0) continue;

    if (copy.exact) {
      file.Require(ticks < kMostTicks && tail.size() == ledger.tail.appended - ledger.tail.folded);
      if (unfinished) TakeBack(file, ledger.tail.undo, copy);
    }
    copy.totals.ticks = ticks;
    KeepWhatIsWhole(file, copy);
    if (copy.exact) {
      // An allocation from the driver has no entry in the tail to make it again from.
      const Block& block = ledger.tail.undo.block;
      if (unfinished && tail.empty() && block.tick > ticks) Allocate(file, block, parts, copy);
      FoldTail(file, tail, parts, copy);
    }
    if (copy.recent.size() > parts.recent_changes) {
      copy.recent.erase(copy.recent.begin(),
                        copy.recent.end() - static_cast<ptrdiff_t>(parts.recent_changes));
    }
    return copy;
  }
}

uint64_t TicksWithTail(const Ledger& ledger) {
  return ledger.totals.ticks + (ledger.tail.appended - ledger.tail.folded);
}

capture::Millis TimeOfLastChange(CaptureFile& file, uint64_t offset) {
  const auto ledger = file.Read<Ledger>(offset);
  if (const capture::Tail& tail = ledger.tail; tail.appended != tail.folded) {
    return file
        .Read<TailEntry>(tail.entries + (tail.appended - 1) % kTailLength * sizeof(TailEntry))
        .time;
  }
  const auto last = ReadRecent(file, ledger.recent, ledger.totals.ticks, 1);
  return last.empty() ? 0 : last.front().time;
}

}  // namespace gpuwatch
