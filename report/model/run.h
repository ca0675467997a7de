#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "report/model/process.h"

namespace gpuwatch {

struct Run {
  std::filesystem::path path;
  bool is_latest = false;  // a bare `gpuwatch report` would show it
  std::vector<Process> processes;
  std::vector<Process> peers;        // not reported on, but known to the causes that span processes
  std::vector<std::string> damaged;  // why each skipped capture was skipped
  int watched = 0;                   // under a check: processes that left a marker
  int recording_failed = 0;
  bool cpu_only_pytorch = false;
  std::vector<Finding> findings;  // the likeliest first

  // The process whose out-of-memory error came first, or null.
  [[nodiscard]] const Process* FirstToFail() const {
    const Process* first = nullptr;
    for (const Process& process : processes) {
      if (process.oom && (!first || process.oom->time < first->oom->time)) first = &process;
    }
    return first;
  }
};

}  // namespace gpuwatch
