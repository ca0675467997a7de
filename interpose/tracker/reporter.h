#pragma once

#include <atomic>

#include "interpose/base/text.h"

namespace gpuwatch {

// Runs `gpuwatch notify EVENT CAPTURE`, the half of gpuwatch that explains.
class Reporter {
 public:
  enum class Event {
    kGpus,
    kStory,
    kOom,
    kOomBeforeCensus,  // looks at the GPUs now, and leaves a process behind to report
    kCensusEnded,      // waits for that report
    kStop,
    kExit,
    kSpillLimit,  // settles the run's limit
    kSpill,       // tells the user, and then does as the next
    kSpillStep,   // writes what it knows of the program's step
  };

  // Waits for it as long as capture/patience.h says, and then lets it finish by itself. Any thread
  // may call this, with no lock held.
  void Notify(Event event, const Path& capture);

  // When the process was last let go after waiting for an error's census or report, or 0.
  [[nodiscard]] int64_t oom_ended() const { return oom_ended_; }

 private:
  [[nodiscard]] int PatienceFor(Event event) const;

  std::atomic<int64_t> oom_ended_ = 0;
  std::atomic<bool> was_late_ = false;
  std::atomic<bool> has_failed_ = false;
};

// Finds the program while the library's path, which may be relative, still means what it did.
void LocateReporter();
Path ReporterProgram();

// Sends this process's reports to another descriptor than stderr, or with -1 nowhere.
void DivertReports(int fd);

}  // namespace gpuwatch
