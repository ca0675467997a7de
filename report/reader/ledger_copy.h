// A ledger's tables as they would be if the library had folded its whole tail into them.
#pragma once

#include <cstdint>
#include <vector>

#include "interpose/capture/layout.h"
#include "report/reader/capture_file.h"

namespace gpuwatch {

// A reader that runs every second can leave out the two largest parts.
struct LedgerParts {
  bool histories = true;
  uint64_t recent_changes = capture::kRecentChanges;  // how many of the latest
};

// Indices of sites and histories are checked. Sizes and times are not, so pass them through Amount.
struct LedgerCopy {
  capture::LedgerTotals totals;
  std::vector<capture::Site> sites;
  std::vector<capture::History> histories;
  std::vector<capture::Block> blocks;        // the live ones, in no order
  std::vector<capture::LedgerEntry> recent;  // oldest first, ending at totals.ticks
  capture::Spill spill;
  std::vector<capture::SpilledSite> last_spilled;
  // False if the process changed the tables during every try. The copy then lacks the tail, and
  // blocks that were made meanwhile, and only its blocks say what each site holds.
  bool exact = false;
};

// `offset` is from the header's `states`. The process may be running, or killed at any moment.
LedgerCopy CopyLedger(CaptureFile& file, uint64_t offset, LedgerParts parts = {});

// These two read no table, and so are cheap.

// The ledger's clock, if each entry of the tail is one tick, as nearly all are.
uint64_t TicksWithTail(const capture::Ledger& ledger);
// When memory was last allocated or freed, or 0.
capture::Millis TimeOfLastChange(CaptureFile& file, uint64_t offset);

}  // namespace gpuwatch
