#include "interpose/spill/balance.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "interpose/base/clock.h"
#include "interpose/spill/cache_flush.h"
#include "interpose/tracker/driver.h"
#include "interpose/tracker/recorder.h"

namespace gpuwatch::spill {
namespace {

// Pages that nothing uses cost nothing on the host, so a leak's go there this many at a time.
constexpr int64_t kColdAtOnce = 128;
// An exchange takes turns of this many pages, which bounds the host memory that it needs besides.
constexpr int64_t kExchangedAtOnce = 64;
// In tensors. The gpuwatch program can't find a step that is longer than the second.
constexpr int64_t kShortestStep = 8;
constexpr int64_t kLongestGuess = capture::kRecentChanges / 2;

Ledger* LedgerOf(Ordinal ordinal) {
  Recorder* recorder = Recorder::IfStarted();
  return recorder ? recorder->ledgers.Open(IndexOf(ordinal)) : nullptr;
}

}  // namespace

Bytes RoomOnCard() { return driver::FreeBytes().value_or(0) - capture::kSpillMargin; }

// The pages on one side that may move: on the card the coldest first, and on the host the hottest.
class Balance::Ranking {
 public:
  Ranking(Pages& pages, bool on_host) : pages_(pages), memory_(pages.count() + 1) {
    size_t count = 0;
    pages.ForEach([&](Address address, const Page& page) {
      if (memory_.get() && page.piece.on_host == on_host && !page.fixed)
        memory_.get()[count++] = address;
    });
    left_ = {memory_.get(), count};
    std::ranges::sort(left_, {}, [&](Address address) {
      const Page& page = *pages.Find(address);
      const int heat = static_cast<int>(page.heat);
      // Only the cold differ by age. The others keep their order, so that few pieces are split.
      const bool aged = page.heat == Heat::kCold;
      return std::tuple(on_host ? -heat : heat, aged ? page.last_use : 0, aged ? page.tick : 0,
                        address);
    });
  }

  // How many of the next pages, up to `most`, have a heat in this range.
  [[nodiscard]] int64_t Count(int64_t most, Heat least, Heat greatest) const {
    int64_t count = 0;
    for (; count < std::min(most, std::ssize(left_)); ++count) {
      const Heat heat = pages_.Find(left_[count])->heat;
      if (heat < least || heat > greatest) break;
    }
    return count;
  }

  bool Move(int64_t count, const Standstill& standstill) {
    const std::span next = std::exchange(left_, left_.subspan(count)).first(count);
    return pages_.Move(standstill, next);
  }

 private:
  Pages& pages_;
  Scratch<Address> memory_;
  std::span<Address> left_;
};

void Balance::ReadFacts() {
  Recorder* recorder = Recorder::IfStarted();
  if (!recorder) return;
  const NoCancel no_cancel;
  const Path path =
      Path(recorder->store.path()).Add("%s%d", capture::kStepFactsSuffix, IndexOf(ordinal_));
  if (const int fd = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC); fd >= 0) {
    if (read(fd, &facts_, sizeof(facts_)) != sizeof(facts_)) facts_ = {};
    facts_.state_count = std::min<uint32_t>(facts_.state_count, std::size(facts_.state_sites));
    close(fd);
    unlink(path.c_str());
  }
  // Until a step is known, each stretch is twice as long as the one before.
  const int64_t guess = std::min(2 * step_length_, kLongestGuess);
  step_length_ = std::max(facts_.tensors > 0 ? facts_.tensors : guess, kShortestStep);
}

void Balance::Begin(bool announce) {
  if (active()) return;
  if (Recorder* recorder = Recorder::IfStarted()) {
    recorder->Notify(announce ? Reporter::Event::kSpill : Reporter::Event::kSpillStep);
  }
  Ledger* ledger = LedgerOf(ordinal_);
  step_length_ =
      ledger ? std::min<int64_t>(static_cast<int64_t>(ledger->ticks() / 4), kLongestGuess / 64) : 0;
  ReadFacts();
  steps_ = 1;
  tensors_left_ = step_length_;
  // A spike that keeps coming back is waited for longer each time.
  flush_after_ = int64_t{1} << std::min<int64_t>(spells_++, 5);
  last_step_began_ = step_began_ = NextEpoch();
  least_room_ = most_tensors_ = most_on_host_ = 0;
  WatchLaunches(1);
}

void Balance::Rank() {
  pages_.ForEach([&](Address, Page& page) {
    page.heat = page.last_tensor >= last_step_began_ ? Heat::kHot : Heat::kCold;
    if (page.heat == Heat::kCold) page.site = kNoSite;
    page.last_use = page.last_tensor;
    page.tick = 0;
  });
  const std::span state_sites(facts_.state_sites, facts_.state_count);
  const auto weigh = [&](const capture::Block& tensor) {
    const Epoch mentioned = LastMention(tensor.address, tensor.bytes);
    const Heat heat = mentioned < last_step_began_                           ? Heat::kCold
                      : std::ranges::binary_search(state_sites, tensor.site) ? Heat::kState
                                                                             : Heat::kHot;
    for (Address at = PageOf(tensor.address); at < tensor.address + tensor.bytes; at += kPage) {
      Page* page = pages_.Find(at);
      if (!page) continue;
      if (heat >= page->heat) page->site = tensor.site;
      page->heat = std::max(page->heat, heat);
      page->last_use = std::max(page->last_use, mentioned);
      page->tick = std::max(page->tick, tensor.tick);
    }
  };
  if (Ledger* ledger = LedgerOf(ordinal_)) ledger->ForEachBlock(capture::Layer::kTensor, weigh);
}

void Balance::MakeRoom(Bytes bytes, Heat hottest) {
  // Nothing is known to be cold until a whole step has been watched.
  if ((steps_ < 2 && hottest != Heat::kHot) || !MayMove()) return;
  Rank();
  Ranking card(pages_, /*on_host=*/false);
  const int64_t needed = card.Count(PagesIn(bytes), Heat::kCold, hottest);
  const int64_t ahead = card.Count(kColdAtOnce, Heat::kCold, Heat::kCold);
  const bool has_more = ahead > needed && pages_.pieces.MayPin(ahead * kPage);
  if (needed > 0) card.Move(has_more ? ahead : needed, Standstill());
}

void Balance::Exchange() {
  Ranking host(pages_, /*on_host=*/true);
  Ranking card(pages_, /*on_host=*/false);
  std::optional<Standstill> standstill;
  const auto move = [&](Ranking& side, int64_t count) {
    return count == 0 || side.Move(count, standstill ? *standstill : standstill.emplace());
  };
  // Cold pages come back only all together, or a leak's would go to and fro.
  const Bytes room = std::min(least_room_, RoomOnCard());
  const Heat coldest = room >= pages_.pieces.on_host() ? Heat::kCold : Heat::kState;
  if (!move(host, host.Count(room / kPage, coldest, Heat::kHot))) return;
  for (;;) {
    const int64_t hot = host.Count(kExchangedAtOnce, Heat::kHot, Heat::kHot);
    const int64_t count = hot > 0
                              ? card.Count(hot, Heat::kCold, Heat::kState)
                              : card.Count(host.Count(kExchangedAtOnce, Heat::kState, Heat::kState),
                                           Heat::kCold, Heat::kCold);
    if (count == 0 || !move(card, count) || !move(host, count)) return;
  }
}

void Balance::EndStep() {
  const InPrimaryContext in(IndexOf(ordinal_));
  const driver::RelaxedCapture relaxed;
  last_step_began_ = step_began_;
  if (most_on_host_ > 0) Rank();
  Tally();
  PublishTally();
  if (most_on_host_ == 0) {
    pages_.pieces.ReleaseSpares();
    steps_ = 0;
    return WatchLaunches(-1);
  }
  bool hot_on_host = false;
  pages_.ForEach([&](Address, const Page& page) {
    hot_on_host |= page.piece.on_host && page.heat == Heat::kHot;
  });
  // The program may have entered another loop, or have made its optimizer's state since.
  Recorder* recorder = Recorder::IfStarted();
  if (recorder && hot_on_host && std::has_single_bit<uint64_t>(steps_)) {
    recorder->Notify(Reporter::Event::kSpillStep);
  }
  const int64_t watched = step_length_;
  ReadFacts();

  const Bytes on_card = pages_.count() * kPage - pages_.pieces.on_host();
  const bool would_fit = most_tensors_ + most_tensors_ / 32 < on_card + RoomOnCard();
  if (!MayMove() || watched < step_length_ / 2) {
    // Half of a step shows too little of what is used.
  } else if (would_fit && least_room_ < pages_.pieces.on_host() && steps_ >= flush_after_ &&
             RequestCacheFlush()) {
    // PyTorch keeps what the spike took, so the card has no room until it lets go.
    awaits_flush_ = true;
    flush_after_ = 4 * steps_;
  } else {
    Rank();
    Exchange();
  }
  ++steps_;
  tensors_left_ = step_length_;
  step_began_ = NextEpoch();
  most_tensors_ = most_on_host_ = 0;
  AfterAllocation(least_room_ = RoomOnCard());
}

void Balance::OnTensor(const Tensor& tensor) {
  if (!active()) return;
  for (Address at = PageOf(tensor.address); at < tensor.address + tensor.bytes; at += kPage) {
    Page* page = pages_.Find(at);
    if (!page) continue;
    page->last_tensor = std::max(page->last_tensor, EpochNow());
    page->site = tensor.site;
  }
  // The first step starts in the middle of the spike, so only its second half says if that lasts.
  if (steps_ > 1 || tensors_left_ <= step_length_ / 2)
    most_tensors_ = std::max(most_tensors_, tensor.allocated);
  if (steps_ == 1) CatchUpTally();
  if (awaits_flush_ && IsCacheFlushed()) {
    const InPrimaryContext in(IndexOf(ordinal_));
    awaits_flush_ = false;
    least_room_ = RoomOnCard();
    Rank();
    Exchange();
    PublishTotal();
  }
  if (--tensors_left_ <= 0) EndStep();
}

void Balance::AfterAllocation(Bytes room) {
  if (!active()) return;
  least_room_ = std::min(least_room_, room);
  // Only PyTorch's tensors end a step, so for other libraries the first never ends.
  if (steps_ == 1 && pages_.pieces.on_host() > most_on_host_) tally_is_due_ = true, CatchUpTally();
  if (pages_.pieces.on_host() >= most_on_host_) tally_is_due_ = true;
  most_on_host_ = std::max(most_on_host_, pages_.pieces.on_host());
  PublishTotal();
}

// The program may end before its first whole step has, so that one's tally is published at once.
void Balance::CatchUpTally() {
  if (!tally_is_due_) return;
  Tally();
  if (steps_ == 1) PublishTally();
}

void Balance::AfterFree() {
  // Spares count against the run's limit, and this process may never end another step.
  if (pages_.pieces.spare_bytes() > pages_.pieces.on_host()) pages_.pieces.ReleaseSpares();
  if (active()) PublishTotal();
}

void Balance::Tally() {
  if (!std::exchange(tally_is_due_, false)) return;
  tally_.EraseIf([](uint64_t, Bytes) { return true; });
  pages_.ForEach([&](Address, const Page& page) {
    Bytes* bytes = page.piece.on_host ? tally_.Insert(uint64_t{page.site} + 1) : nullptr;
    if (bytes) *bytes += kPage;
  });
}

void Balance::PublishTally() {
  if (Ledger* ledger = LedgerOf(ordinal_)) ledger->SetLastSpilled(tally_);
}

void Balance::PublishTotal() {
  if (Ledger* ledger = LedgerOf(ordinal_)) ledger->SetSpilled(pages_.pieces.on_host());
}

}  // namespace gpuwatch::spill
