#pragma once

#include <atomic>

#include "interpose/base/text.h"

namespace gpuwatch {

// Runs `gpuwatch notify EVENT CAPTURE`, the half of gpuwatch that explains.
class Reporter {
 public:
  enum class Event { kGpus, kStory, kOom, kStop, kExit };

  // Waits for it, for at most 2 seconds. Hold no lock.
  void Notify(Event event, const Path& capture);

 private:
  std::atomic<bool> broken_ = false;
  std::atomic<bool> complained_ = false;
};

// Finds the program while the library's path, which may be relative, still means what it did.
void LocateReporter();
Path ReporterProgram();

// Sends this process's reports to another descriptor than stderr, or with -1 nowhere.
void DivertReports(int fd);

}  // namespace gpuwatch
