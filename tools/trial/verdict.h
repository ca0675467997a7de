// Whether a card holds what a run needed.
#pragma once

#include <string>
#include <string_view>

#include "tools/trial/measurement.h"
#include "tools/trial/target.h"

namespace gpuwatch::trial {

// From best to worst.
enum class Fits { kYes, kTight, kSoFar, kUnknown, kNo };
std::string_view NameOf(Fits fits);

// A yes must leave this much of the card unneeded, because the simulation may be that far out.
inline constexpr int kSparePercent = 10;
inline Bytes SafeShare(Bytes room) { return room / 100 * (100 - kSparePercent); }
// The cache may use that spare part. A real card's cache can differ by a whole block, so the
// program must then also run with this much less.
inline constexpr int kLessPercent = 5;
inline Bytes LessRoom(Bytes room) { return room / 100 * (100 - kLessPercent); }

// Why the run's figures can't be trusted, as a clause. Empty if they can.
std::string WhyUnreliable(const Measurement& measurement);

// The GPU that has the least room to spare, or that lacks the most.
const GpuNeed& Tightest(const Measurement& measurement, const Target& target);

// For a run on the target itself.
Fits VerdictOf(const Measurement& measurement, const Target& target);
Fits VerdictOf(const Measurement& measurement, const GpuNeed& need, const Target& target);

// For a run on a roomy card: whether it took much of it, only because it was there.
bool FillsAnyCard(const Measurement& roomy);

// For a run on some other card.
Fits Estimate(const Measurement& measurement, const CardModel& card);
// Whether attention might take other memory on this card than it did in the run.
bool NeedsItsOwnRun(const Measurement& measurement, const CardModel& card);

}  // namespace gpuwatch::trial
