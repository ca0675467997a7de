#include "tools/fix/situation.h"

namespace gpuwatch::fix {

Situation::Situation(const Draft& draft, const trial::Target& target,
                     const trial::Measurement* on_card, const trial::Measurement& furthest)
    : draft(draft),
      furthest(furthest),
      conduct(ConductOf(furthest)),
      needs(furthest.Fullest().needs()),
      room(target.RoomOn(furthest.Fullest().gpu)) {
  const auto add_findings = [&](const Run& run) {
    for (const Finding& finding : run.findings) findings.push_back(&finding);
  };
  if (on_card) {
    add_findings(*on_card->run);
    const Process* failed = on_card->run->FirstToFail();
    if (failed && on_card->ending == trial::Ending::kOutOfMemory) {
      facts.push_back(std::make_unique<Facts>(*failed));
    }
  }
  if (const auto& peak = furthest.peak) {
    add_findings(*peak->run);
    const Process& process = peak->run->processes.front();
    facts.push_back(
        std::make_unique<Facts>(process, *process.latest, peak->ordinal, peak->shortfall));
  }
  is_short = !facts.empty() || needs > room;
  leaks = !facts.empty() && facts.front()->IsPilingUp() && !Sum(facts.front()->piles).is_kv_cache &&
          20 * furthest.late_rise >= needs;
}

Bytes Situation::Part(Role role) const {
  const auto& parts = furthest.Fullest().parts;
  const auto part = std::ranges::find(parts, NameOf(role), &trial::Share::label);
  return part == parts.end() ? 0 : part->bytes;
}

Bytes Situation::Fixed() const {
  const trial::GpuNeed& need = furthest.Fullest();
  Bytes bytes = need.contexts * need.context_bytes;
  for (const Role role : {Role::kWeights, Role::kGradients, Role::kOptimizerState,
                          Role::kOptimizerTemporaries, Role::kCopyOfWeights, Role::kWorkspaces}) {
    bytes += Part(role);
  }
  return bytes;
}

bool Situation::TrainsMostWeights() const {
  int64_t weights = 0;
  for (const auto& [name, model] : conduct.models) weights = std::max(weights, model.weights);
  return conduct.backwards > 0 &&
         4 * (conduct.updates > 0 ? conduct.learned : conduct.reached) > weights;
}

bool IsDeviceMistake(const Finding& finding) { return finding.cause >= Cause::kDeviceNumbering; }

}  // namespace gpuwatch::fix
