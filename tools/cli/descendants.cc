#include "tools/cli/descendants.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include "interpose/capture/places.h"
#include "tools/cli/witness.h"

namespace gpuwatch {
namespace {

struct Descendant {
  int pid;
  capture::ProcessStatus status;
};

std::vector<Descendant> List() {
  std::multimap<int, Descendant> by_parent;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
    const int pid = atoi(entry.path().filename().c_str());
    if (const auto status = pid > 0 ? capture::StatusOf(pid) : std::nullopt) {
      by_parent.insert({status->parent, {pid, *status}});
    }
  }
  std::vector<Descendant> found = {{getpid()}};
  for (size_t i = 0; i < found.size(); ++i) {
    while (auto child = by_parent.extract(found[i].pid)) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

bool LacksLibrary(const std::string& folder) {
  // A setuid program hides its maps, and the loader ignores the preload for it.
  std::ifstream maps(folder + "/maps");
  if (!maps) return errno == EACCES;
  bool any = false;
  for (std::string line; std::getline(maps, line); any = true) {
    if (line.find("/libgpuwatch.so") != std::string::npos) return false;
  }
  return any;
}

}  // namespace

Descendants::Descendants() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void Descendants::Poll(int command_pid) {
  // A process is without it for a moment at each exec.
  constexpr int kStrikes = 3;
  std::map<int, int> strikes;
  for (const auto& [pid, status] : List()) {
    if (status.state == 'Z' && status.parent == getpid() && pid != command_pid)
      waitpid(pid, nullptr, WNOHANG);
    const std::string folder = "/proc/" + std::to_string(pid);
    std::string name;
    std::getline(std::ifstream(folder + "/comm"), name);
    // Our own two, and the static ldconfig that Python runs to find libraries.
    if (name == "gpuwatch" || name == kWitnessName || name.starts_with("ldconfig") ||
        !LacksLibrary(folder))
      continue;
    if ((strikes[pid] = strikes_[pid] + 1) >= kStrikes) unwatched_.insert(name);
  }
  strikes_ = std::move(strikes);
}

int Descendants::Outlast() {
  for (int polls = 75;; --polls) {
    const auto running = std::ranges::count_if(
        List(), [](const Descendant& one) { return one.status.state != 'Z'; });
    if (running == 0 || polls == 0) return static_cast<int>(running);
    usleep(40'000);
    Poll(/*command_pid=*/0);
  }
}

}  // namespace gpuwatch
