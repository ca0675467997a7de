#include "absl/strings/str_format.h"
#include "report/analysis/segments.h"
#include "report/causes/causes.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

// The least share of the card that must be idle. Any full card has a few gaps.
constexpr double kLeastIdle = 0.02;

// Whether the run shows that the step would finish if the idle memory were in one piece. Empty
// where it shows neither.
std::optional<bool> WouldFit(const Facts& facts, Bytes idle) {
  const Bytes room = facts.InUse() + idle + facts.card.breakdown.free;
  if (facts.shortfall > 0) return false;
  if (facts.InUse() + facts.now.requested + StillToCome(facts) > room) return false;
  // A model that is being loaded has the rest of its weights still to come.
  if (facts.IsLoading()) return std::nullopt;
  if (const auto peak = ExpectedPeak(facts)) return *peak <= room;
  // Outside a model, the request is all that the line is known to want.
  if (facts.phase == Phase::kOther && facts.steps.recent.empty()) return true;
  return std::nullopt;
}

}  // namespace

std::optional<Claim> Fragmentation(const Facts& facts) {
  if (!facts.failure || PoolOf(facts.now.client).client != Client::kPyTorch) return std::nullopt;
  const Bytes request = facts.now.requested;
  Bytes idle = IdleFor(Client::kPyTorch, facts.memory);
  // A graph's pool is kept apart, however its memory is laid out.
  if (facts.census) {
    for (const census::GraphPool& pool : facts.census->graph_pools) {
      idle -= pool.ordinal == facts.now.ordinal ? pool.idle : 0;
    }
  }
  if (facts.now.request != Request::kTensor || !facts.failure->driver_refused ||
      facts.IsPilingUp() || facts.Share(idle) < kLeastIdle || WouldFit(facts, idle) == false) {
    return std::nullopt;
  }
  const std::vector<Segment> segments = SegmentsOf(facts.memory);
  // Expandable segments have no addresses of their own, and no holes that could be too small.
  if (segments.empty()) return std::nullopt;

  // Each segment's idle bytes are put down to the tensors that keep it from being released.
  std::vector<capture::Block> pins;
  Bytes hole = 0;
  int64_t pinned = 0;
  for (const Segment& segment : segments) {
    hole = std::max(hole, segment.largest_hole);
    pinned += segment.idle > 0;
    for (const capture::Block* tensor : segment.tensors) {
      pins.push_back({.bytes = segment.idle / std::ssize(segment.tensors), .site = tensor->site});
    }
  }
  Blocks blamed;
  for (const capture::Block& pin : pins) blamed.push_back(&pin);
  const bool shown = WouldFit(facts, idle).has_value();
  // Far more may be idle than the whole step has asked for.
  const bool dwarfs_step =
      idle > 2 * (Total(facts.BlocksOfStep()) + request) && facts.Matters(idle, 0.3);
  if (!shown && !facts.Matters(idle, kWorthRemoving)) return std::nullopt;
  Claim claim = {
      .finding =
          {.cause = Cause::kFragmentation,
           .summary = "there is enough free memory for this request, but it is in pieces.",
           .stack = facts.MainStack(blamed),
           .evidence =
               {absl::StrFormat("PyTorch's cache has %s idle, in %s that it can't give back while "
                                "tensors, most from this line, sit in them.",
                                Size(idle), Count(pinned, "segment")),
                hole >= request
                    ? absl::StrFormat(
                          "One gap of %s is large enough, but belongs to another stream or pool.",
                          Size(hole))
                    : absl::StrFormat("The largest gap is %s, and the request was for %s.",
                                      Size(hole), Size(request))},
           .fixes = {WithExpandableSegments(facts.process).Freeing(idle)},
           .wont_help = "torch.cuda.empty_cache(), which PyTorch had already tried",
           .likely = !shown},
      .kind = shown         ? Standing::kSufficient
              : dwarfs_step ? Standing::kNeeded
                            : Standing::kAside,
      .cache = true};
  if (!shown) {
    claim.finding.evidence.emplace_back(
        "No earlier step ran this code, so the rest of this one may not fit even then.");
  }
  return claim;
}

}  // namespace gpuwatch
