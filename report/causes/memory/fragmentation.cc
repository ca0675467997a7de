#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/analysis/segments.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {

std::optional<Finding> Fragmentation(const Oom& oom) {
  const Breakdown& parts = oom.card.breakdown;
  const Bytes request = oom.failure.requested;
  if (oom.failure.request != Request::kTensor || !oom.failure.driver_refused ||
      parts.cache + parts.free < request || oom.Share(parts.cache) < 0.1) {
    return std::nullopt;
  }
  const std::vector<Segment> segments = SegmentsOf(oom.memory);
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
  // Otherwise the step may well go on to need more than the card has, in one piece or many.
  const auto& steps = oom.steps.recent;
  const bool past_peak =
      oom.phase == Phase::kBackward || oom.phase == Phase::kOptimizer ||
      (steps.size() > 2 && UnusualStep(oom).empty() && oom.process.OomCount() == 1);
  const bool other_stream = hole >= request;
  Finding finding = {
      .cause = "fragmentation",
      .summary = "there is enough free memory, but it is in pieces.",
      .stack = oom.MainStack(blamed),
      .evidence =
          {absl::StrFormat("PyTorch's cache has %s idle, in %s that it can't give back while "
                           "tensors, most from this line, sit in them.",
                           Size(parts.cache), Count(pinned, "segment")),
           other_stream
               ? absl::StrFormat(
                     "One gap of %s is large enough, but belongs to another stream or pool.",
                     Size(hole))
               : absl::StrFormat("The largest gap is %s, and the request was for %s.", Size(hole),
                                 Size(request))},
      .fixes = {{"PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
                 "before the command; the results stay the same"}},
      .wont_help = "torch.cuda.empty_cache(), which PyTorch had already tried",
      .weight = past_peak ? oom.WeightOfWaste(parts.cache) : oom.Share(parts.cache)};
  return finding;
}

}  // namespace gpuwatch
