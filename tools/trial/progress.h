#pragma once

#include <string>

#include "interpose/capture/layout.h"

namespace gpuwatch::trial {

// One run's line on stderr. A terminal's is kept up to date, and a log gets another now and then.
class Progress {
 public:
  Progress(std::string title, bool shares_stderr);
  void Show(const std::string& state);
  // On a line of its own, which stays.
  void Say(const std::string& text) const;
  void End(const std::string& outcome);

 private:
  [[nodiscard]] std::string Line(const std::string& state) const;

  std::string title_;
  bool redraws_;
  capture::Millis began_;
  capture::Millis logged_;
};

}  // namespace gpuwatch::trial
