#pragma once

#include "tools/trial/measurement.h"

namespace gpuwatch::fix {

// One version of the program, as the judge sees it. Each trial is made when it is first asked for.
class Subject {
 public:
  virtual ~Subject() = default;

  // The one that showed the most of its run.
  virtual const trial::Measurement& Usual() = 0;
  // One that skips steps by counts alone, as every version then does.
  virtual const trial::Measurement& Comparable() = 0;
  // A second trial, which skips in that way or not at all.
  virtual const trial::Measurement& Again(bool skips) = 0;
  // A comparable one, with made-up results that read large, so that branches go the other way.
  virtual const trial::Measurement& OtherSide() = 0;
  // One that is really computed, for a `window` as tools/trial/inside/sketches.py takes it.
  virtual const trial::Measurement& Computed(const std::string& window, bool on_gpu) = 0;
  // Whether the card that was asked about is this machine's own.
  [[nodiscard]] virtual bool HasGpu() const = 0;
};

}  // namespace gpuwatch::fix
