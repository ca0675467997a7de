#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/analysis/holders.h"
#include "report/analysis/owners.h"
#include "report/formats/text_parts.h"
#include "report/libraries/pools.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

constexpr int kBarWidth = 40;
constexpr size_t kMostLines = 5;
constexpr size_t kMostParts = 4;
constexpr size_t kMostOwners = 6;

std::string Things(const Holder& holder, const Memory& memory) {
  return Count(holder.live.count, holder.layer == Layer::kTensor ? PoolOf(memory).tensor : "block");
}

}  // namespace

void WriteCard(const Card& card, const Memory& memory, Page& page) {
  const bool has_pool = memory.peak_tensors > 0 || memory.pool_client != Client::kPyTorch;
  const Breakdown& parts = card.breakdown;
  const bool blind = card.visibility != Visibility::kFull;
  page.Gap().Line(absl::StrCat(FullName(card.gpu), ", ", Size(card.gpu.total)), Page::kBold);
  const auto row = [&](const char* label, Bytes bytes, bool always = false) {
    if (bytes == 0 && !always) return;
    const Bytes total = std::max<Bytes>(card.gpu.total, 1);
    const std::string bar((bytes * kBarWidth + total / 2) / total, '#');
    page.Line(absl::StrFormat("  %-18s %9s%s%s", label, Size(bytes), bar.empty() ? "" : "  ", bar));
  };
  const Pool& pool = PoolOf(memory);
  const Bytes idle = IdleFor(pool.client, memory);
  row(pool.tensors().c_str(), parts.tensors);
  row(has_pool ? pool.idle : "idle pool memory", idle);
  row("other pools, idle", parts.cache - idle);
  row(has_pool ? "other allocations" : "allocations", parts.other_allocations);
  row("CUDA context", parts.contexts);
  row("other processes", parts.other_processes);
  row(card.free_known ? "unexplained" : "free or unseen", parts.unexplained);
  row("free", parts.free, card.free_known);
  if (memory.spill.bytes > 0)
    page.Line("  Another " + Size(memory.spill.bytes) + " is in host memory.");
  if (blind) {
    page.Wrap(
        card.visibility == Visibility::kNoNvml
            ? "NVML gave no figures, so the CUDA context and other processes can't be told apart."
            : "NVML doesn't say which process is this one, as in a container. Its CUDA context is "
              "in \"unexplained\", and other processes may hold more than is shown.",
        2);
  }
}

void WriteOwners(const Memory& memory, const View& view, Page& page) {
  if (memory.owners.empty()) return;
  const Card* card = view.CardOf(memory.ordinal);
  page.Gap().Line(
      absl::StrCat("Variables that keep the memory",
                   card && view.cards.size() > 1 ? " on " + Name(card->gpu) : "",
                   view.census->of_earlier_error ? ", as listed at an earlier error" : ""),
      Page::kBold);
  Holding rest{};
  for (size_t i = 0; i < memory.owners.size(); ++i) {
    const Owned& owned = memory.owners[i];
    if (i >= kMostOwners || 200 * owned.live.bytes < memory.tensors) {
      rest = {rest.bytes + owned.live.bytes, rest.count + 1};
      continue;
    }
    page.Add(absl::StrFormat("  %9s  ", Size(owned.live.bytes))).Line(NameOf(owned), Page::kBold);
    page.Line(std::string(15, ' ') + Describe(owned), Page::kFaint);
    // With no error there may be no finding to say which line fills it.
    if (const census::Owner* owner = owned.owner; view.moment == Moment::kEnd && owner &&
                                                  owner->change &&
                                                  owner->part == census::ModelPart::kOther) {
      page.Line(absl::StrCat(std::string(15, ' '), "set at ", Place(*owner->change)), Page::kFaint);
    }
  }
  if (rest.count > 0) {
    page.Line(absl::StrFormat("  %9s  %s", Size(rest.bytes), Count(rest.count, "other variable")));
  }
}

void WriteHolders(const Memory& memory, const View& view, Page& page) {
  if (memory.tensors + memory.other == 0) return;
  const Card* card = view.CardOf(memory.ordinal);
  const std::string gpu = card && view.cards.size() > 1 ? " on " + Name(card->gpu) : "";
  page.Gap().Line(card ? "Lines that allocated the memory" + gpu : "Pinned and managed memory",
                  Page::kBold);
  WriteLines(memory, page);
}

void WriteLines(const Memory& memory, Page& page) {
  const std::vector<HoldingLine> lines = HoldersOf(memory);
  Bytes rest = 0;
  for (size_t i = 0; i < lines.size(); ++i) {
    const HoldingLine& line = lines[i];
    if (i >= kMostLines) {
      rest += line.bytes;
      continue;
    }
    page.Add(absl::StrFormat("  %9s", Size(line.bytes)));
    if (line.stack->frames.empty()) page.Line("  " + Place(*line.stack));
    WritePlace(*line.stack, /*with_library=*/false, page);
    for (size_t j = 0; j < std::min(kMostParts, line.holders.size()); ++j) {
      const Holder& holder = line.holders[j];
      if (j > 0 && 100 * holder.live.bytes < line.bytes) break;
      const std::string size = line.holders.size() > 1 ? Size(holder.live.bytes) + " in " : "";
      page.Line(absl::StrCat(std::string(15, ' '), size, Things(holder, memory),
                             holder.label.empty() ? "" : ": ", holder.label),
                Page::kFaint);
    }
  }
  if (rest > 0) {
    page.Line(absl::StrFormat("  %9s  %s", Size(rest),
                              Count(std::ssize(lines) - kMostLines, "other line")));
  }
}

}  // namespace gpuwatch
