#include "interpose/ledger/ledger.h"

#include <algorithm>
#include <cerrno>

#include "interpose/base/clock.h"
#include "interpose/capture/accounting.h"

namespace gpuwatch {
namespace {

using capture::Block;
using capture::Millis;
using capture::Publish;
using capture::PublishInOrder;
using capture::Site;

// A segment and the first tensor in it have the same address.
constexpr uint64_t kTensorBit = uint64_t{1} << 62;

}  // namespace

uint32_t Ledger::AddSite(const SiteKey& key, uint64_t hash) {
  if (!store_.ok()) return kNoSite;
  const SiteKey merged = {
      .layer = key.layer, .client = key.client, .pooled = key.pooled, .ordinal = key.ordinal};
  if (live_.sites.size() >= capture::kMaxSites && hash != Hash().AddRecord(merged).value()) {
    store_.SetFlag(capture::kMergedSites);
    return SiteIndex(merged);
  }
  const uint32_t index = live_.sites.size();
  uint32_t* slot = site_indices_.Insert(hash);
  if (!slot) store_.Fault("can't record a site", ENOMEM);
  const Site site = {.origin = key.origin,
                     .api = key.api,
                     .layer = key.layer,
                     .client = key.client,
                     .pooled = key.pooled,
                     .ordinal = key.ordinal,
                     .first_tick = live_.totals.ticks + 1};
  return slot && live_.sites.Append(site) ? *slot = index : kNoSite;
}

bool Ledger::MakeRoomInTail() {
  if (!tail_entries_) {
    tail_entries_ = static_cast<capture::TailEntry*>(
        store_.Allocate(capture::kTailLength * sizeof(capture::TailEntry), tail_.entries));
  }
  if (!store_.ok()) return false;
  // A reader couldn't fold the free of a block that is unlisted, so near that limit nothing waits.
  const bool near_limit = live_.blocks.size() + capture::kTailLength > capture::kMaxBlocks;
  tail_room_ = near_limit ? 1 : capture::kTailLength;
  return true;
}

[[gnu::flatten]] bool Ledger::FoldTail() {
  tail_room_ = 0;
  folding_ = true;
  for (uint64_t next = tail_.folded; next < tail_.appended && store_.ok();) {
    const capture::TailEntry entry = tail_entries_[next % capture::kTailLength];
    Remove(entry.address | kTensorBit, 0, entry.time);
    if (entry.bytes > 0) {
      Add(entry.address | kTensorBit, {entry.bytes, entry.address, entry.site, 0, entry.time});
    }
    // After a fault the reader takes this entry back, and folds the rest itself.
    if (store_.ok()) Publish(tail_.folded, ++next);
  }
  folding_ = false;
  return store_.ok();
}

void Ledger::Allocate(const SiteKey& key, uint64_t address, Bytes bytes, uint32_t context,
                      Millis now) {
  const Lock lock(mutex_);
  if (!FoldTail()) return;
  Remove(address, 0, now);
  const uint32_t site = SiteIndex(key);
  if (site != kNoSite) Add(address, {bytes, address, site, context, now});
}

void Ledger::Add(uint64_t key, Block block) {
  block.tick = live_.totals.ticks + 1;
  Site& site = BeginChange(block.site, block);
  List(key, block);
  span_.Allocate(site, block.bytes, block.time);
  EndChange(site, {block.address, block.bytes, block.site, 0, block.time});
}

void Ledger::List(uint64_t key, const Block& block) {
  if (unused_ == 0 && live_.blocks.size() == capture::kMaxBlocks) {
    Block* kept = unlisted_.Insert(key);
    if (!kept) return store_.Fault("can't record an allocation", ENOMEM);
    *kept = block;
    store_.SetFlag(capture::kUnlistedBlocks);
    live_.sites[block.site].unlisted.bytes += block.bytes;
    ++live_.sites[block.site].unlisted.count;
    return;
  }
  if (unused_ == 0) {
    if (!live_.blocks.Append({})) return;
    unused_ = live_.blocks.size();
  }
  uint32_t* index = slots_.Insert(key);
  if (!index) return store_.Fault("can't record an allocation", ENOMEM);
  *index = unused_ - 1;
  Block& slot = live_.blocks[*index];
  unused_ = slot.address;
  // The tick first: a reader that meets half of a new block then knows it for one.
  Publish(slot.tick, block.tick);
  slot.address = block.address;
  slot.site = block.site;
  slot.context = block.context;
  slot.time = block.time;
  Publish(slot.bytes, block.bytes);
}

void Ledger::Remove(uint64_t key, uint64_t tick, Millis now) {
  if (uint32_t* slot = slots_.Find(key)) {
    if (tick != 0 && live_.blocks[*slot].tick != tick) return;
    Release(*slot, now);
    slots_.Erase(slot);
  } else if (Block* block = unlisted_.Find(key); block && (tick == 0 || block->tick == tick)) {
    ReleaseUnlisted(*block, now);
    unlisted_.Erase(block);
  }
}

void Ledger::Release(uint32_t slot, Millis now) {
  Block& listed = live_.blocks[slot];
  const Block block = listed;
  Site& site = BeginChange(block.site, block);
  Publish(listed.bytes, Bytes{0});
  Publish(listed.address, unused_);
  unused_ = slot + 1;
  span_.Free(site, block.bytes, block.time);
  EndChange(site, {block.address, -block.bytes, block.site, 0, now});
}

void Ledger::ReleaseUnlisted(const Block& block, Millis now) {
  Site& site = BeginChange(block.site, {});
  site.unlisted.bytes -= block.bytes;
  --site.unlisted.count;
  span_.Free(site, block.bytes, block.time);
  EndChange(site, {block.address, -block.bytes, block.site, 0, now});
}

Site& Ledger::BeginChange(uint32_t site_index, const Block& block) {
  const capture::LedgerTotals& totals = live_.totals;
  capture::Undo& undo = tail_.undo;
  Site& site = live_.sites[site_index];
  PublishInOrder(undo.entry, uint64_t{0});
  undo.ticks = totals.ticks;
  for (int kind = 0; kind < capture::kPeakKinds; ++kind) {
    undo.held[kind] = totals.held[kind];
    undo.peaks[kind] = totals.peaks[kind];
    undo.timeline_allocations[kind] = totals.timelines[kind].allocations;
  }
  undo.site_index = site_index;
  undo.site = site;
  undo.block = block;
  PublishInOrder(undo.entry, tail_.folded + 1);
  return site;
}

void Ledger::EndChange(Site& site, capture::LedgerEntry change) {
  capture::Account(live_.totals, site, live_.histories, change.bytes, change.time);
  const uint64_t tick = live_.totals.ticks + 1;
  change.tick = static_cast<uint32_t>(tick);
  if (tick > capture::kRecentChanges) {
    live_.recent[(tick - 1) % capture::kRecentChanges] = change;
  } else if (!live_.recent.Append(change)) {
    return;
  }
  Publish(live_.totals.ticks, tick);
  // A change for an entry of the tail is finished only once that entry counts as folded.
  if (!folding_ && store_.ok()) Publish(tail_.undo.entry, uint64_t{0});
}

void Ledger::Free(uint64_t address, uint64_t tick) {
  const Lock lock(mutex_);
  if (FoldTail()) Remove(address, tick, Now());
}

uint64_t Ledger::TickOf(uint64_t address) {
  const Lock lock(mutex_);
  if (const uint32_t* slot = slots_.Find(address)) return live_.blocks[*slot].tick;
  const Block* block = unlisted_.Find(address);
  return block ? block->tick : 0;
}

void Ledger::FreeContext(uint32_t context) {
  const Lock lock(mutex_);
  if (!FoldTail()) return;
  const Millis now = Now();
  slots_.EraseIf([&](uint64_t, uint32_t slot) UNDER_CALLERS_LOCK {
    const bool owned = live_.blocks[slot].context == context;
    if (owned) Release(slot, now);
    return owned;
  });
  unlisted_.EraseIf([&](uint64_t, const Block& block) UNDER_CALLERS_LOCK {
    if (block.context == context) ReleaseUnlisted(block, now);
    return block.context == context;
  });
}

uint64_t Ledger::ticks() {
  const Lock lock(mutex_);
  (void)FoldTail();
  return live_.totals.ticks;
}

bool Ledger::has_tensors() {
  const Lock lock(mutex_);
  return FoldTail() && live_.totals.peaks[capture::kTensorPeak].bytes > 0;
}

void Ledger::SetSpilled(Bytes bytes) {
  const Lock lock(mutex_);
  Publish(live_.spill.peak, std::max(live_.spill.peak, bytes));
  Publish(live_.spill.bytes, bytes);
}

void Ledger::SetSpillLimit(Bytes limit, bool reached) {
  const Lock lock(mutex_);
  live_.spill.limit = limit;
  live_.spill.limit_reached = reached;
}

void Ledger::SetLastSpilled(HashMap<Bytes>& by_site) {
  const Lock lock(mutex_);
  Publish(live_.spill.last.count, uint64_t{0});
  by_site.ForEach([&](uint64_t key, Bytes bytes) UNDER_CALLERS_LOCK {
    (void)live_.last_spilled.Append({.site = static_cast<uint32_t>(key - 1), .bytes = bytes});
  });
}

void Ledger::BeginSpan() {
  const Lock lock(mutex_);
  (void)FoldTail();
  span_ = {};
}

void Ledger::AddToSpan(capture::Span& span) {
  const Lock lock(mutex_);
  (void)FoldTail();
  span_.AddTo(span, /*has_tensors=*/live_.totals.peaks[capture::kTensorPeak].bytes > 0);
}

void Ledger::Freeze(capture::StateKind state) {
  const Lock lock(mutex_);
  if (!FoldTail()) return;
  LedgerTables*& frozen = frozen_[state];
  if (!frozen) {
    uint64_t& offset = store_.header().StateOf(state).ledgers[index_];
    auto* ledger = static_cast<capture::Ledger*>(store_.Allocate(sizeof(capture::Ledger), offset));
    if (ledger) frozen = NewImmortal<LedgerTables>(store_, *ledger);
    if (!frozen) return store_.Fault("can't freeze the state", ENOMEM);
  }
  frozen->spill = {live_.spill.bytes, live_.spill.peak, live_.spill.limit,
                   live_.spill.limit_reached};
  // A program may poll for room, failing thousands of times with nothing changed.
  if (frozen->totals.ticks == live_.totals.ticks) return;
  // A reader that finds the same ticks before and after its pass has read one whole state.
  PublishInOrder(frozen->totals.ticks, capture::kBeingFrozen);
  std::ranges::copy(live_.totals.held, frozen->totals.held);
  std::ranges::copy(live_.totals.peaks, frozen->totals.peaks);
  std::ranges::copy(live_.totals.timelines, frozen->totals.timelines);
  if (frozen->histories.CopyFrom(live_.histories) && frozen->sites.CopyFrom(live_.sites) &&
      frozen->blocks.CopyFrom(live_.blocks) && frozen->recent.CopyFrom(live_.recent)) {
    Publish(frozen->totals.ticks, live_.totals.ticks);
  }
}

}  // namespace gpuwatch
