#include "interpose/tracker/pools.h"

#include <algorithm>
#include <span>

#include "interpose/base/clock.h"
#include "interpose/tracker/driver.h"
#include "interpose/tracker/memory.h"

namespace gpuwatch {
namespace {

constexpr uint64_t kGraphReserve = capture::kUnaddressed | uint64_t{1} << 61;
constexpr uint64_t kGraphUse = kGraphReserve + 1;

uint64_t AddressFor(CUmemoryPool pool) {
  return capture::kUnaddressed | reinterpret_cast<uintptr_t>(pool);
}

// A reserve needs no line: its bytes are counted at the lines that draw on it, or as cache.
void Resize(Recorder& recorder, Ordinal ordinal, uint64_t address, Bytes& recorded, Bytes bytes) {
  Ledger* ledger =
      bytes != recorded ? LedgerFor(recorder, capture::Layer::kDevice, ordinal) : nullptr;
  if (!ledger) return;
  recorded = bytes;
  if (bytes == 0) return ledger->Free(address, 0);
  ledger->Allocate({.layer = capture::Layer::kDevice,
                    .client = capture::Client::kDriverPool,
                    .ordinal = ordinal},
                   address, bytes, 0, Now());
}

}  // namespace

void Pools::Add(CUmemoryPool pool, Ordinal ordinal) {
  const Lock lock(mutex_);
  const auto known = std::span(reserves_, count_);
  if (count_ < kMostPools && std::ranges::find(known, pool, &Reserve::pool) == known.end()) {
    reserves_[count_++] = {pool, ordinal, 0};
  }
  any_ = true;
}

void Pools::Remove(CUmemoryPool pool, Recorder& recorder) {
  const Lock lock(mutex_);
  const auto known = std::span(reserves_, count_);
  const auto found = std::ranges::find(known, pool, &Reserve::pool);
  if (found == known.end()) return;
  Resize(recorder, found->ordinal, AddressFor(pool), found->bytes, 0);
  *found = reserves_[--count_];
}

void Pools::Refresh(const Call& call, Recorder& recorder) {
  if (!any()) return;
  const driver::RelaxedCapture relaxed;
  const Ordinal current = has_graph_memory() ? driver::CurrentGpu() : Ordinal::kNone;
  const auto graphs = IsGpu(current) ? driver::GraphMemory(current) : std::nullopt;
  bool graph_use_changed = false;
  {
    // Held while asking, so that a pool can't be destroyed between our check and the question.
    const Lock lock(mutex_);
    for (Reserve& reserve : std::span(reserves_, count_)) {
      Resize(recorder, reserve.ordinal, AddressFor(reserve.pool), reserve.bytes,
             driver::ReservedBytes(reserve.pool).value_or(reserve.bytes));
    }
    if (!graphs) return;
    Resize(recorder, current, kGraphReserve, graph_reserved_[IndexOf(current)], graphs->reserved);
    graph_use_changed = std::exchange(graph_used_[IndexOf(current)], graphs->used) != graphs->used;
  }
  // A graph owns its allocations, so they go to the line that launched it.
  Ledger* ledger =
      graph_use_changed ? LedgerFor(recorder, capture::Layer::kDevice, current) : nullptr;
  if (!ledger) return;
  ledger->Free(kGraphUse, 0);
  RecordAllocation(call, recorder,
                   {capture::Layer::kDevice, current, kGraphUse, graphs->used, 0, true});
}

}  // namespace gpuwatch
