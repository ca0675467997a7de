#include "report/live/live_ledger.h"

#include <utility>

#include "report/analysis/timeline.h"
#include "report/reader/ledger_reader.h"

namespace gpuwatch {
namespace {

// For the changes that the process makes between our look at its clock and our copy.
constexpr uint64_t kSpareChanges = 512;

}  // namespace

void LiveLedger::TakeFullReading(const Memory& memory) {
  const uint64_t seen = memory_.tick;
  if (seen == 0) {
    const Timeline timeline = TimelineOf(memory, /*stretches=*/1);
    for (size_t i = 0; i < timeline.first_exact; ++i) {
      peaks_.Add(timeline.points[i].time, timeline.points[i].in_use());
    }
  }
  memory_ = memory;
  for (Site& site : memory_.sites) site.history = {};
  NoteChanges(seen);
  steps_ = FindSteps(memory);
  full_tick_ = memory.tick;
  full_sites_ = memory.sites.size();
}

void LiveLedger::Refresh(CaptureFile& file, StackReader& stacks, uint64_t offset) {
  const uint64_t seen = memory_.tick;
  const uint64_t ticks = TicksWithTail(file.Read<capture::Ledger>(offset));
  if (ticks == seen) return;
  LedgerCopy copy = CopyLedger(
      file, offset, {.histories = false, .recent_changes = ticks - seen + kSpareChanges});
  // A copy that isn't exact lacks the latest changes.
  if (copy.totals.ticks < seen) return;
  file.Require(copy.sites.size() >= memory_.sites.size());
  Memory now = ReadMemory(file, stacks, copy, memory_.ordinal);
  // A site that came after the last full reading has no role yet.
  for (size_t i = 0; i < memory_.sites.size(); ++i) {
    const Site& known = memory_.sites[i];
    now.sites[i].role = known.role;
    if (known.workspaces.bytes <= now.sites[i].live.bytes)
      now.sites[i].workspaces = known.workspaces;
  }
  now.time = std::max(now.time, memory_.time);
  memory_ = std::move(now);
  NoteChanges(seen);
}

void LiveLedger::NoteChanges(uint64_t seen) {
  const std::vector<capture::LedgerEntry> changes = std::exchange(memory_.recent, {});
  const uint64_t unseen = memory_.tick - std::min(seen, memory_.tick);
  const auto fresh = std::span(changes).last(std::min<uint64_t>(unseen, changes.size()));
  const auto is_use = [&](const capture::LedgerEntry& change) {
    return !memory_.sites[change.site].backs_tensors;
  };
  Bytes in_use = memory_.tensors + memory_.other;
  for (const capture::LedgerEntry& change : fresh) in_use -= is_use(change) ? change.bytes : 0;
  for (const capture::LedgerEntry& change : fresh) {
    if (!is_use(change)) continue;
    peaks_.Add(change.time, in_use += change.bytes);
    if (change.bytes > 0) latest_site_ = change.site;
  }
}

const Site* LiveLedger::latest_site() const {
  return latest_site_ < memory_.sites.size() ? &memory_.sites[latest_site_] : nullptr;
}

bool LiveLedger::NeedsFullReading() const {
  return HasChangedSinceFullReading() &&
         (memory_.sites.size() > full_sites_ || !steps_.StillCounts(memory_));
}

}  // namespace gpuwatch
