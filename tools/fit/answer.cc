#include "tools/fit/answer.h"

namespace gpuwatch::fit {

bool Answer::HasMuchUnread() const {
  return IsWhole() && measurement.ReachedItsEnd() &&
         measurement.UnreadBytes() >= std::max(measurement.Fullest().in_use / 10, 64 * kMiB);
}

int64_t Answer::StepsLeft() const {
  const GpuNeed& need = measurement.Fullest();
  const Bytes room = target ? target->RoomOn(need.gpu) : CardModels().back().usable_mib * kMiB;
  return std::max<Bytes>(room - need.needs(), 0) /
         measurement.growth.value_or(trial::GrowingLine{"", 1}).per_step;
}

Fits JudgeGpu(const Answer& answer, const GpuNeed& need) {
  if (answer.ran_out && answer.ran_out->oom_gpu == need.gpu) return Fits::kNo;
  if (!answer.target || !answer.IsWhole()) return Fits::kUnknown;
  return VerdictOf(answer.measurement, need, *answer.target);
}

}  // namespace gpuwatch::fit
