#include "interpose/tracker/reporter.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "interpose/base/clock.h"
#include "interpose/base/file_identity.h"
#include "interpose/base/say.h"
#include "interpose/capture/patience.h"
#include "interpose/loader/module.h"
#include "interpose/tracker/spawn.h"

namespace gpuwatch {
namespace {

constexpr const char* kEventNames[] = {"gpus",         "story",     "oom",  "oom-before-census",
                                       "census-ended", "stop",      "exit", "spill-limit",
                                       "spill",        "spill-step"};

constinit char library[PATH_MAX] = {};

// A forked child has nobody to show its reports for it, so it goes back to stderr.
constinit std::atomic<pid_t> diverted_process = 0;
constinit std::atomic<int> diverted_to = -1;
constinit std::atomic<uint64_t> diverted_identity = 0;

int ReportDescriptor() {
  if (diverted_process == getpid() && diverted_to != STDERR_FILENO) {
    return FileIdentity(diverted_to) == diverted_identity ? diverted_to.load() : -1;
  }
  return HasStderr() ? STDERR_FILENO : -1;
}

}  // namespace

// Beside the library, as built, or in ../bin, as installed.
Path ReporterProgram() {
  LocateReporter();
  Path program;
  for (const char* place : {"gpuwatch", "../bin/gpuwatch"}) {
    program.Clear();
    const int folder_size = BaseName(library).data() - library;
    program.Add("%.*s%s", folder_size, library, place);
    struct stat status;
    if (stat(program.c_str(), &status) == 0 && S_ISREG(status.st_mode)) break;
  }
  return program;
}

void DivertReports(int fd) {
  diverted_to = fd;
  diverted_identity = FileIdentity(fd);
  diverted_process = getpid();
}

void LocateReporter() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    const auto us = FirstModule([](const Module& module) { return module.IsOurs(); });
    if (!us || !realpath(us->path(), library)) library[0] = '\0';
  });
}

int Reporter::PatienceFor(Event event) const {
  if (event == Event::kGpus) return capture::kExpectedGpusMillis + capture::kReportMillis;
  const bool last_chance =
      event == Event::kStop || event == Event::kSpillLimit || (event == Event::kExit && was_late_);
  return last_chance ? capture::kLastReportMillis : capture::kReportMillis;
}

void Reporter::Notify(Event event, const Path& capture) {
  const Path program = ReporterProgram();
  const char* const arguments[] = {program.c_str(), "notify", kEventNames[static_cast<int>(event)],
                                   capture.c_str(), nullptr};
  const Spawned result = SpawnAndWait(arguments, PatienceFor(event), ReportDescriptor());
  if (event == Event::kGpus || event == Event::kStory || event > Event::kSpillLimit) return;
  const bool oom = event < Event::kStop;
  if (oom) oom_ended_ = Now();
  if (result == Spawned::kSucceeded) return;
  if ((result == Spawned::kLate ? was_late_ : has_failed_).exchange(true)) return;
  const char* what = oom                           ? "GPU memory ran out, but "
                     : event == Event::kStop       ? "stopped at a GPU that was ruled out, but "
                     : event == Event::kSpillLimit ? "nothing can spill, since "
                                                   : "";
  const char* why = result == Spawned::kNotStarted ? "is not installed with the library"
                    : result == Spawned::kLate     ? "is still working on its report"
                                                   : "failed";
  Say("%sthe gpuwatch program %s. The capture is %s", what, why, capture.c_str());
}

}  // namespace gpuwatch
