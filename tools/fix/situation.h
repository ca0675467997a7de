// What the trials of one draft have shown, from which the next changes are made.
#pragma once

#include "report/analysis/facts.h"
#include "tools/fix/conduct.h"
#include "tools/fix/draft.h"
#include "tools/trial/target.h"

namespace gpuwatch::fix {

struct Situation {
  Situation(const Draft& draft, const trial::Target& target, const trial::Measurement* on_card,
            const trial::Measurement& furthest);

  // Of the true peak, or 0 where there is no such part.
  [[nodiscard]] Bytes Part(Role role) const;
  // The part of the true peak that no smaller batch or input would change, and the rest.
  [[nodiscard]] Bytes Fixed() const;
  [[nodiscard]] Bytes OfStep() const { return std::max<Bytes>(needs - Fixed(), 1); }
  [[nodiscard]] Bytes Gap() const { return std::max<Bytes>(needs - room, 0); }
  [[nodiscard]] bool TrainsMostWeights() const;
  // A program of JAX's or TensorFlow's may import PyTorch only to load its data.
  [[nodiscard]] bool IsOfPyTorch() const {
    return !conduct.python.empty() && furthest.Fullest().reserve == nullptr;
  }

  const Draft& draft;
  const trial::Measurement& furthest;  // on a roomy card, unless it could end on the real one
  const Conduct conduct;
  const Bytes needs;
  const Bytes room;
  bool is_short = false;
  bool leaks = false;  // what is held between steps keeps rising, and is much of the trouble
  // Where memory ran out on the card, and where it would have on the roomy one.
  std::vector<std::unique_ptr<const Facts>> facts;
  std::vector<const Finding*> findings;
};

// The causes for which a GPU is the wrong one, and not too small.
bool IsDeviceMistake(const Finding& finding);

}  // namespace gpuwatch::fix
