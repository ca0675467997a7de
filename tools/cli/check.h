// The verdict of --no-gpu and --expect-gpu.
#pragma once

#include <set>
#include <string>

#include "report/formats/page.h"
#include "report/model/run.h"
#include "tools/cli/child.h"

namespace gpuwatch {

inline constexpr int kProvedNothing = 4;

// What is known of a checked run beyond its captures.
struct Check {
  bool no_gpu = false;
  bool simulated = false;
  std::string program;
  Ended ended;
  std::optional<std::string> visible_devices;  // as we were given it
  size_t machine_gpus = 0;
  std::set<std::string> unwatched;
  int still_running = 0;
  std::string unsupported;  // by the simulation
};

// Writes the verdict, and returns the exit status.
int Judge(const Check& check, const Run& run, Page& page);

}  // namespace gpuwatch
