#include "report/nvml/host.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "interpose/capture/places.h"
#include "report/prose/command.h"

namespace gpuwatch {
namespace {

std::string Slurp(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// A number after a label, or 0.
Bytes NumberAfter(const std::string& text, const std::string& label) {
  const size_t at = text.find(label);
  return at == std::string::npos ? 0 : strtoll(&text[at + label.size()], nullptr, 10);
}

bool InHostPidNamespace() {
  constexpr ino_t kInitialNamespace = 0xEFFFFFFC;
  struct stat status;
  return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == kInitialNamespace;
}

bool HasCaptureInRun(const std::string& maps, const std::string& run) {
  const size_t end = maps.find(capture::kSuffix + std::string("\n"));
  if (end == std::string::npos) return false;
  const size_t start = maps.find('/', maps.rfind('\n', end) + 1);
  try {
    CaptureFile file(maps.substr(start, end - start) + capture::kSuffix);
    return file.Text(file.header().run) == run;
  } catch (const std::runtime_error&) {
    return false;
  }
}

// In a container, NVML's pid may be that of an unrelated process here. So a process is called the
// user's only if it has the driver loaded, and another user's only if pids are known to match.
void Identify(Tenant& tenant, const std::string& run, bool pids_match) {
  const std::string folder = absl::StrCat("/proc/", tenant.pid);
  struct stat status;
  if (stat(folder.c_str(), &status) != 0) return;
  if (status.st_uid != geteuid()) {
    if (pids_match) tenant.owner = Whose::kOtherUser;
    return;
  }
  const std::string maps = Slurp(folder + "/maps");
  if (!pids_match && !absl::StrContains(maps, "/libcuda.so")) return;
  tenant.owner = HasCaptureInRun(maps, run) ? Whose::kSameRun : Whose::kSameUser;
  tenant.name = std::string(absl::StripAsciiWhitespace(Slurp(folder + "/comm")));
  tenant.suspended = capture::StatusOf(tenant.pid).value_or(capture::ProcessStatus{}).state == 'T';
}

}  // namespace

void IdentifyTenants(std::vector<MachineGpu>& gpus, int pid, const std::string& run,
                     bool simulated) {
  bool pids_match = InHostPidNamespace() && !simulated;
  for (const MachineGpu& gpu : gpus) {
    pids_match = pids_match || std::ranges::count(gpu.tenants, pid, &Tenant::pid) > 0;
  }
  for (MachineGpu& gpu : gpus) {
    for (Tenant& tenant : gpu.tenants) {
      if (tenant.pid != pid) Identify(tenant, run, pids_match);
    }
  }
}

std::vector<std::string> CommandLineOf(int pid) {
  std::ifstream stream(absl::StrCat("/proc/", pid, "/cmdline"));
  std::vector<std::string> words;
  for (std::string word; std::getline(stream, word, '\0');) words.push_back(word);
  return words;
}

std::string CommandOfRun(CaptureFile& file) {
  const std::string run = file.Text(file.header().run);
  if (file.header().flags & capture::kUnderRun) {
    return Slurp(file.path().parent_path() / (run + capture::kSentinelSuffix));
  }
  // A run is named HOST-PID-START after its oldest watched process, or after a launcher's daemon.
  const std::vector<std::string> parts = absl::StrSplit(run, '-');
  int pid = 0;
  const bool is_watched =
      parts.size() >= 3 && absl::SimpleAtoi(parts[parts.size() - 2], &pid) &&
      absl::StrContains(Slurp(absl::StrCat("/proc/", pid, "/environ")), "libgpuwatch.so");
  return is_watched ? CommandMark(CommandLineOf(pid)) : "";
}

Bytes HostMemoryFree(int pid) {
  Bytes free = NumberAfter(Slurp("/proc/meminfo"), "MemAvailable:") * 1024;
  // A scheduler or a container may allow much less than the machine has.
  const std::string groups = Slurp(absl::StrCat("/proc/", pid, "/cgroup"));
  struct Version {
    std::string prefix, root, limit, used;
  };
  for (const Version& version : {Version{"0::", "", "/memory.max", "anon "},
                                 {":memory:", "/memory", "/memory.limit_in_bytes", "total_rss "}}) {
    size_t at = groups.find(version.prefix + "/");
    if (at == std::string::npos) continue;
    at += version.prefix.size();
    for (std::filesystem::path group = groups.substr(at, groups.find('\n', at) - at);;
         group = group.parent_path()) {
      const std::string folder = "/sys/fs/cgroup" + version.root + group.string();
      if (const Bytes limit = NumberAfter(Slurp(folder + version.limit), ""); limit > 0) {
        free = std::min(free, limit - NumberAfter(Slurp(folder + "/memory.stat"), version.used));
      }
      if (group == group.parent_path()) break;
    }
  }
  return std::max<Bytes>(free, 0);
}

}  // namespace gpuwatch
