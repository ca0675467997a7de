#include "report/formats/pytorch/allocator.h"

#include <utility>

#include "report/analysis/steps.h"

namespace gpuwatch {
namespace {

using capture::LedgerEntry;

// Above any real address, and below 2^53, where the viewer's numbers stop being exact.
constexpr uint64_t kMadeUpAddresses = uint64_t{1} << 50;

// A segment and the first tensor in it have the same address. Segments sort first.
using Key = std::pair<bool, uint64_t>;

Key KeyOf(const Memory& memory, const LedgerEntry& change) {
  return {memory.sites[change.site].layer == Layer::kTensor, change.address};
}

std::map<Key, LedgerEntry> BlocksBeforeRecent(const Memory& memory) {
  std::map<Key, LedgerEntry> blocks;
  for (const capture::Block& block : memory.blocks) {
    const LedgerEntry made = {block.address, block.bytes, block.site};
    blocks[KeyOf(memory, made)] = made;
  }
  for (auto change = memory.recent.rbegin(); change != memory.recent.rend(); ++change) {
    if (change->bytes > 0) {
      blocks.erase(KeyOf(memory, *change));
    } else {
      blocks[KeyOf(memory, *change)] = {change->address, -change->bytes, change->site};
    }
  }
  return blocks;
}

class Replay {
 public:
  explicit Replay(const Memory& memory) : memory_(memory), listed_(memory.sites.size()) {}

  void Apply(const LedgerEntry& change) {
    const Site& site = memory_.sites[change.site];
    time_ = change.time;
    if (!site.backs_tensors) {
      listed_[change.site] += change.bytes;
      return change.bytes > 0 ? Allocate(change) : Free(change);
    }
    // The pages of an expandable segment have no address, so its tensors stand alone.
    if (change.address & capture::kUnaddressed) return;
    if (change.bytes < 0) return FreeSegment(change.address);
    AddSegment(change.address, {{change.bytes, site.stack}, /*pooled=*/true});
  }

  void ForgetTrace() { allocator_.trace.clear(); }

  Allocator Finish(const Memory& shown) && {
    Bytes cache = shown.cache();
    for (const auto& [address, segment] : allocator_.segments) {
      cache -= segment.whole.bytes;
      for (const auto& [at, block] : segment.blocks) cache += block.bytes;
    }
    if (cache > 0) allocator_.segments[MakeUp(cache)] = {{cache}};
    for (size_t i = 0; i < std::min(shown.sites.size(), listed_.size()); ++i) {
      const Site& site = shown.sites[i];
      const Allocator::Block rest = {site.live.bytes - listed_[i], site.stack};
      if (site.backs_tensors || rest.bytes <= 0) continue;
      const uint64_t address = MakeUp(rest.bytes);
      allocator_.segments[address] = {rest, /*pooled=*/false, {{address, rest}}};
    }
    return std::move(allocator_);
  }

 private:
  struct Placed {
    uint64_t segment;
    uint64_t address;
  };

  uint64_t MakeUp(Bytes bytes) { return std::exchange(made_up_, made_up_ + bytes); }

  void Note(const char* action, uint64_t address, const Allocator::Block& block) {
    allocator_.trace.push_back({action, address, block, time_});
  }

  void NoteFree(uint64_t address, const Allocator::Block& block) {
    Note("free_requested", address, block);
    Note("free_completed", address, block);
  }

  void AddSegment(uint64_t address, const Allocator::Segment& segment) {
    allocator_.segments[address] = segment;
    Note("segment_alloc", address, segment.whole);
  }

  // The end of a context frees a segment that still has blocks.
  void FreeSegment(uint64_t address) {
    const auto segment = allocator_.segments.extract(address);
    if (!segment) return;
    for (const auto& [at, block] : segment.mapped().blocks) NoteFree(at, block);
    Note("segment_free", address, segment.mapped().whole);
  }

  void Allocate(const LedgerEntry& change) {
    const Allocator::Block block = {change.bytes, memory_.sites[change.site].stack};
    const uint64_t address =
        change.address & capture::kUnaddressed ? MakeUp(block.bytes) : change.address;
    Placed placed = {address, address};
    auto around = allocator_.segments.upper_bound(address);
    if (around != allocator_.segments.begin() && (--around)->second.pooled &&
        address + block.bytes <= around->first + around->second.whole.bytes) {
      placed.segment = around->first;
    } else {
      // A tensor may lie in memory that the program gave PyTorch, which is a block already.
      if (Overlaps(address, block.bytes)) placed.segment = placed.address = MakeUp(block.bytes);
      AddSegment(placed.segment, {block});
    }
    allocator_.segments[placed.segment].blocks[placed.address] = block;
    placed_[KeyOf(memory_, change)] = placed;
    Note("alloc", placed.address, block);
  }

  [[nodiscard]] bool Overlaps(uint64_t address, Bytes bytes) const {
    auto last = allocator_.segments.lower_bound(address + bytes);
    if (last == allocator_.segments.begin()) return false;
    --last;
    return last->first + last->second.whole.bytes > address;
  }

  void Free(const LedgerEntry& change) {
    const auto placed = placed_.extract(KeyOf(memory_, change));
    if (!placed) return;
    const auto segment = allocator_.segments.find(placed.mapped().segment);
    if (segment == allocator_.segments.end()) return;
    if (!segment->second.pooled) return FreeSegment(segment->first);
    if (const auto block = segment->second.blocks.extract(placed.mapped().address)) {
      NoteFree(block.key(), block.mapped());
    }
  }

  const Memory& memory_;
  Allocator allocator_;
  std::map<Key, Placed> placed_;
  std::vector<Bytes> listed_;  // by site: the bytes that have blocks
  uint64_t made_up_ = kMadeUpAddresses;
  Millis time_ = 0;
};

}  // namespace

Allocator Retell(const Memory& shown, const Memory& history) {
  Replay replay(history);
  if (shown.tick + history.recent.size() >= history.tick) {
    for (const auto& [key, block] : BlocksBeforeRecent(history)) replay.Apply(block);
    replay.ForgetTrace();
    for (size_t i = 0; i < history.recent.size() && TickOf(history, i) <= shown.tick; ++i) {
      replay.Apply(history.recent[i]);
    }
  }
  return std::move(replay).Finish(shown);
}

}  // namespace gpuwatch
