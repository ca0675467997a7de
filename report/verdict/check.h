// The verdict of --no-gpu and --expect-gpu.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "report/formats/page.h"
#include "report/model/run.h"
#include "report/verdict/ended.h"
#include "report/verdict/markers.h"

namespace gpuwatch {

inline constexpr int kProvedNothing = 4;

// What is known of a run beyond its captures.
struct Check {
  bool no_gpu = false;
  std::vector<std::string> expected;  // UUIDs
  bool simulated = false;
  std::string program;
  Ended ended;
  std::optional<std::string> visible_devices;  // as we were given it
  std::vector<MachineGpu> gpus;
  std::set<std::string> unwatched;
  std::vector<Marker> markers;
  std::vector<Sighting> sightings;
  bool sightings_are_complete = false;
  bool stopped_unrecorded = false;  // --stop ended a process that only a sighting gave away
  int still_running = 0;
  std::string unsupported;  // by the simulation

  [[nodiscard]] bool RulesOut(const Sighting& sighting) const;
};

// Writes the verdict, and returns the exit status.
int JudgeGpuUse(const Check& check, const Run& run, Page& page);

// Why the run may have used a GPU unseen, or had none to use. Empty if neither is so.
std::string WhyRunIsNoEvidence(const Check& check, const Run& run);
// Writes that verdict for an option, and returns the exit status.
int ProvedNothing(const Check& check, const char* option, const std::string& why, Page& page);

// For a run with no check: says what the summary on the page leaves out, or that there was no use
// of a GPU to summarise.
void CompleteSummary(const Check& check, const Run& run, Page& page);

// Whether this value of CUDA_VISIBLE_DEVICES shows none of so many GPUs. The count may be 0.
bool HidesEveryGpu(const std::string& visible_devices, size_t gpus);
bool MachineHasGpu();

}  // namespace gpuwatch
