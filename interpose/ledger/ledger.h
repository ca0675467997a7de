#pragma once

#include <cstdint>

#include "interpose/base/hash.h"
#include "interpose/base/hash_map.h"
#include "interpose/base/mutex.h"
#include "interpose/capture/table_writer.h"
#include "interpose/ledger/span_meter.h"

namespace gpuwatch {

// What makes two allocations belong to one site.
struct SiteKey {
  capture::Origin origin;
  capture::TextId api;
  capture::Layer layer;
  capture::Client client;
  bool pooled;
  uint8_t padding;
  Ordinal ordinal;
  uint32_t more_padding;
};

// The tables of one capture::Ledger.
struct LedgerTables {
  LedgerTables(capture::Store& store, capture::Ledger& ledger)
      : totals(ledger.totals),
        sites(store, ledger.sites),
        histories(store, ledger.histories),
        blocks(store, ledger.blocks),
        recent(store, ledger.recent),
        spill(ledger.spill),
        last_spilled(store, ledger.spill.last) {}

  capture::LedgerTotals& totals;
  capture::TableWriter<capture::Site> sites;
  capture::TableWriter<capture::History> histories;
  capture::TableWriter<capture::Block> blocks;
  capture::TableWriter<capture::LedgerEntry> recent;
  capture::Spill& spill;
  capture::TableWriter<capture::SpilledSite> last_spilled;
};

// One GPU's live allocations and per-site totals. Each GPU has its own lock. The tensors of
// PyTorch's pool wait in the tail, and everything else folds the tail into the tables first.
class Ledger {
 public:
  Ledger(capture::Store& store, int index, capture::Ledger& ledger)
      : tail_(ledger.tail), store_(store), index_(index), live_(store, ledger) {}

  // A block that is still listed at this address was freed unseen, and is replaced.
  void Allocate(const SiteKey& key, uint64_t address, Bytes bytes, uint32_t context,
                capture::Millis now);
  // Gives the index of its site.
  uint32_t AllocateTensor(const SiteKey& key, uint64_t address, Bytes bytes, capture::Millis now) {
    const Lock lock(mutex_);
    const uint32_t site = SiteIndex(key);
    if (site != kNoSite) AppendToTail(address, bytes, now, site);
    return site;
  }
  void FreeTensor(uint64_t address, capture::Millis now) {
    const Lock lock(mutex_);
    AppendToTail(address, 0, now, 0);
  }

  // A driver's free can fail, so it is recorded afterwards. By then another thread may have been
  // given the same address: the tick, taken beforehand, tells the two blocks apart. 0 if unknown.
  [[nodiscard]] uint64_t TickOf(uint64_t address);
  void Free(uint64_t address, uint64_t tick);
  void FreeContext(uint32_t context);

  // These four serve CustomPools, and are in ledger_segments.cc.
  struct Tensor {
    uint64_t key;
    capture::Block block;
  };
  // Where the driver's allocation at this address starts, or 0. Only a slow `search` finds one
  // that starts before it.
  [[nodiscard]] uint64_t AllocationAt(uint64_t address, bool search);
  // From now on, what this allocation's site holds counts as PyTorch's segments.
  void AdoptAsSegment(uint64_t address);
  // Frees the tensors that start in a range, and keeps each in `taken` by its address.
  void TakeTensors(uint64_t start, Bytes bytes, HashMap<Tensor>& taken);
  void PutBack(const Tensor& tensor);

  template <typename Visit>
  void ForEachBlock(capture::Layer layer, Visit visit) {
    const Lock lock(mutex_);
    if (layer == capture::Layer::kTensor && !FoldTail()) return;
    slots_.ForEach([&](uint64_t, uint32_t slot) UNDER_CALLERS_LOCK {
      const capture::Block& block = live_.blocks[slot];
      if (live_.sites[block.site].layer == layer) visit(block);
    });
  }

  [[nodiscard]] uint64_t ticks();
  [[nodiscard]] bool has_tensors();
  void Freeze(capture::StateKind state);

  void SetSpilled(Bytes bytes);
  void SetSpillLimit(Bytes limit, bool reached);
  // The keys are 1 + a site.
  void SetLastSpilled(HashMap<Bytes>& by_site);

  void BeginSpan();
  void AddToSpan(capture::Span& span);

 private:
  static constexpr uint32_t kNoSite = UINT32_MAX;

  uint32_t SiteIndex(const SiteKey& key) REQUIRES(mutex_) {
    const uint64_t hash = Hash().AddRecord(key).value();
    const uint32_t* known = site_indices_.Find(hash);
    return known ? *known : AddSite(key, hash);
  }
  void AppendToTail(uint64_t address, Bytes bytes, capture::Millis now, uint32_t site)
      REQUIRES(mutex_) {
    if (tail_room_ == 0 && !MakeRoomInTail()) [[unlikely]] {
      return;
    }
    const uint64_t appended = tail_.appended;
    tail_entries_[appended % capture::kTailLength] = {address, bytes, now, site};
    // The next lock would otherwise wait for this line.
    __builtin_prefetch(&tail_entries_[(appended + 4) % capture::kTailLength], 1);
    capture::Publish(tail_.appended, appended + 1);
    if (--tail_room_ == 0) (void)FoldTail();
  }
  uint32_t AddSite(const SiteKey& key, uint64_t hash) REQUIRES(mutex_);
  // These two are false after a fault, when an index may name an entry that was never written.
  [[nodiscard]] bool MakeRoomInTail() REQUIRES(mutex_);
  [[nodiscard]] bool FoldTail() REQUIRES(mutex_);

  // Each of these makes one change to the tables, which a reader sees whole or not at all.
  void Add(uint64_t key, capture::Block block) REQUIRES(mutex_);
  void Remove(uint64_t key, uint64_t tick, capture::Millis now) REQUIRES(mutex_);
  void Release(uint32_t slot, capture::Millis now) REQUIRES(mutex_);
  void ReleaseUnlisted(const capture::Block& block, capture::Millis now) REQUIRES(mutex_);

  capture::Site& BeginChange(uint32_t site, const capture::Block& block) REQUIRES(mutex_);
  void List(uint64_t key, const capture::Block& block) REQUIRES(mutex_);
  void EndChange(capture::Site& site, capture::LedgerEntry change) REQUIRES(mutex_);

  // What each tensor needs comes first, in one cache line.
  Mutex mutex_;
  bool folding_ GUARDED_BY(mutex_) = false;
  uint32_t tail_room_ GUARDED_BY(mutex_) = 0;  // how many more entries before the next fold
  capture::TailEntry* tail_entries_ GUARDED_BY(mutex_) = nullptr;
  capture::Tail& tail_ GUARDED_BY(mutex_);
  HashMap<uint32_t> site_indices_ GUARDED_BY(mutex_);
  capture::Store& store_;
  const int index_;
  LedgerTables live_ GUARDED_BY(mutex_);
  LedgerTables* frozen_[capture::kStates] GUARDED_BY(mutex_) = {};
  SpanMeter span_ GUARDED_BY(mutex_);
  HashMap<uint32_t> slots_ GUARDED_BY(mutex_);
  HashMap<capture::Block> unlisted_ GUARDED_BY(mutex_);
  // 1 + the first unused slot, each of which keeps the next in its address.
  uint64_t unused_ GUARDED_BY(mutex_) = 0;
};

}  // namespace gpuwatch
