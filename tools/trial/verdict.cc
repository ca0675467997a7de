#include "tools/trial/verdict.h"

#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace gpuwatch::trial {
namespace {

bool HasFlashAttention(int capability) { return capability >= 80; }

// Gives the least that the run could have managed with. When memory is short, a convolution does
// without its workspace.
Bytes LeastOf(Bytes needs, const Measurement& measurement) {
  return needs - static_cast<Bytes>(measurement.notes.largest_workspace);
}

// Makes the verdict worse if the run didn't reach its end, or if its memory was growing. A growing
// run that finished is at best tight. One that was stopped is unknown, since it might have grown to
// any size.
Fits ByItsEnding(const Measurement& measurement, Fits fits) {
  if (!measurement.ReachedItsEnd()) fits = std::max(fits, Fits::kSoFar);
  if (!measurement.growth) return fits;
  return std::max(fits, measurement.ending == Ending::kFinished ? Fits::kTight : Fits::kUnknown);
}

}  // namespace

std::string_view NameOf(Fits fits) {
  constexpr std::string_view kNames[] = {"yes", "tight", "so-far", "unknown", "no"};
  return kNames[static_cast<int>(fits)];
}

std::string WhyUnreliable(const Measurement& measurement) {
  if (measurement.ending == Ending::kInterrupted) return "it was interrupted";
  if (!measurement.trouble.empty()) return measurement.trouble;
  if (!measurement.notes.unsupported.empty()) {
    return "the simulated GPU doesn't support " +
           absl::StrReplaceAll(measurement.notes.unsupported, {{",", ", "}});
  }
  if (measurement.ending == Ending::kFailed) {
    // A shell gives 128 plus the number of the signal that killed a command.
    const int signal = measurement.status - 128;
    return absl::StrCat(
        "the command failed with status ", measurement.status,
        signal > 0 && signal < SIGRTMIN ? absl::StrCat(" (", strsignal(signal), ")") : "",
        ", and not for lack of GPU memory");
  }
  if (!measurement.fault.empty()) return "the recording isn't whole: " + measurement.fault;
  if (measurement.RanNoStep()) {
    return "no step ran, because the loader at " + measurement.seen.empty_loader->place +
           " had no batch to give";
  }
  if (measurement.gpus.empty()) return "the command didn't use the GPU";
  return "";
}

const GpuNeed& Tightest(const Measurement& measurement, const Target& target) {
  const auto lack = [&](const GpuNeed& need) { return need.needs() - target.RoomOn(need.gpu); };
  return measurement.gpus.empty() ? measurement.Fullest()
                                  : *std::ranges::max_element(measurement.gpus, {}, lack);
}

Fits VerdictOf(const Measurement& measurement, const GpuNeed& need, const Target& target) {
  if (!WhyUnreliable(measurement).empty()) return Fits::kUnknown;
  const Bytes room = target.RoomOn(need.gpu);
  if (LeastOf(need.needs(), measurement) > room) return Fits::kNo;
  // A program that sizes itself to the card leaves little to spare on any card, so that isn't held
  // against it.
  const bool is_sure = measurement.runs_with_less.value_or(
      need.reserve || need.with_cache + need.contexts * need.context_bytes <= LessRoom(room));
  const bool has_spare = measurement.sized_to_card || (need.needs() <= SafeShare(room) && is_sure);
  return ByItsEnding(measurement, has_spare ? Fits::kYes : Fits::kTight);
}

Fits VerdictOf(const Measurement& measurement, const Target& target) {
  if (!WhyUnreliable(measurement).empty()) return Fits::kUnknown;
  if (measurement.ending == Ending::kOutOfMemory) return Fits::kNo;
  Fits worst = Fits::kYes;
  for (const GpuNeed& need : measurement.gpus) {
    worst = std::max(worst, VerdictOf(measurement, need, target));
  }
  return worst;
}

bool FillsAnyCard(const Measurement& roomy) {
  const auto quarter = static_cast<Bytes>(Roomy({}).card_bytes / 4);
  return !roomy.seen.asked_for_size.empty() && roomy.Fullest().needs() > quarter;
}

Fits Estimate(const Measurement& measurement, const CardModel& card) {
  const Bytes room = card.usable_mib * kMiB;
  const bool cut_short = measurement.ending == Ending::kOutOfMemory;
  Fits worst = Fits::kYes;
  for (const GpuNeed& need : measurement.gpus) {
    const Bytes contexts = card.context_mib * kMiB * need.contexts;
    const Bytes needs = need.in_use + contexts + (cut_short ? measurement.oom_request : 0);
    // If the tensors fit but PyTorch's cache doesn't, success depends on how much of the cache
    // PyTorch can give back. That is only tight.
    const bool sure = needs <= SafeShare(room) && need.with_cache + contexts <= LessRoom(room);
    worst = std::max(worst, LeastOf(needs, measurement) > room ? Fits::kNo
                            : sure                             ? Fits::kYes
                                                               : Fits::kTight);
  }
  if (!measurement.notes.unsupported.empty()) return Fits::kUnknown;
  // A run that went wrong needs at least what it had used by then. That can rule a card out, but
  // can't show that one is enough.
  if (cut_short || !WhyUnreliable(measurement).empty()) return std::max(worst, Fits::kUnknown);
  return ByItsEnding(measurement, worst);
}

bool NeedsItsOwnRun(const Measurement& measurement, const CardModel& card) {
  if (HasFlashAttention(card.capability) == HasFlashAttention(measurement.capability)) return false;
  // JAX compiles another program for the other generation, which may need more or less.
  if (measurement.Fullest().reserve == &PoolOf(Client::kJax)) return true;
  // Newer cards have attention kernels that need less memory. So a run is worth making for a newer
  // card only if the estimate is bad, and for an older card only if it is good.
  const Fits fits = Estimate(measurement, card);
  if (HasFlashAttention(card.capability)) {
    return measurement.seen.attended && (fits == Fits::kTight || fits == Fits::kNo);
  }
  return measurement.notes.fused_attention && fits <= Fits::kSoFar;
}

}  // namespace gpuwatch::trial
