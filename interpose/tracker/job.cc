#include "interpose/tracker/job.h"

#include <unistd.h>

#include <charconv>
#include <cinttypes>
#include <cstdlib>

#include "interpose/base/pages.h"
#include "interpose/capture/places.h"
#include "interpose/tracker/settings.h"

namespace gpuwatch {
namespace {

int Number(const char* variable) {
  const char* value = getenv(variable);
  const std::string_view text = value ? value : "";
  int number = -1;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

int LauncherRank() {
  for (const char* variable : {"OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {
    if (Number(variable) >= 0) return Number(variable);
  }
  // A job of one task has no ranks to tell apart.
  const bool alone = Number("SLURM_PROCID") == 0 && Number("SLURM_NTASKS") == 1;
  return alone ? -1 : Number("SLURM_PROCID");
}

bool IsLauncher(pid_t pid) {
  char buffer[32];
  const auto name =
      capture::ReadStart(Text<32>().Add("/proc/%d/comm", pid).c_str(), buffer, sizeof(buffer));
  for (const char* start : {"slurmstepd", "mpirun", "mpiexec", "orte", "prte", "hydra_"}) {
    if (name.starts_with(start)) return true;
  }
  return false;
}

bool WasLaunchedWatched(pid_t pid) {
  constexpr size_t kSize = 256 << 10;
  const Scratch<char> buffer(kSize);
  if (!buffer.get()) return false;
  auto rest =
      capture::ReadStart(Text<32>().Add("/proc/%d/environ", pid).c_str(), buffer.get(), kSize);
  while (!rest.empty()) {
    const std::string_view entry = rest.data();
    if (entry.starts_with("LD_PRELOAD=")) return Contains(entry, "libgpuwatch");
    rest = From(rest, entry.size() + 1);
  }
  return false;
}

}  // namespace

int Rank() { return Number("RANK") >= 0 ? Number("RANK") : LauncherRank(); }

Text<128> JobName() {
  Text<128> name;
  for (const char* variable :
       {"SLURM_JOB_ID", "SLURM_STEP_ID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE"}) {
    if (const char* value = getenv(variable)) name.Add("%s ", value);
  }
  return name;
}

// Setting a variable for the children would change what the program sees. So a run is named after
// its oldest watched ancestor, short of an interactive shell, which starts a group for each job.
Text<128> RunName() {
  if (!GetSettings().run.empty()) return GetSettings().run;
  pid_t root = getpid();
  auto status = capture::StatusOf(root).value_or(capture::ProcessStatus{});
  while (const auto parent = capture::StatusOf(status.parent)) {
    const bool new_job = parent->session == status.session && parent->group != status.group &&
                         status.foreground_group > 0;
    if (new_job || !WasLaunchedWatched(status.parent)) break;
    root = status.parent;
    status = *parent;
  }
  // srun and mpirun start each rank from a daemon that isn't watched. The daemon is then the root.
  if (const auto daemon = capture::StatusOf(status.parent); daemon && IsLauncher(status.parent)) {
    root = status.parent;
    status = *daemon;
  }
  return Text<128>().Add("%s-%d-%" PRIu64, capture::HostName().c_str(), root, status.start_ticks);
}

}  // namespace gpuwatch
