#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "report/model/process.h"

namespace gpuwatch {

struct Fix {
  std::string action;  // code or a command wherever there is one
  std::string detail;  // what goes with it, and what it costs
};

struct Finding {
  std::string cause;  // an id from docs/causes.md
  std::string summary;
  const Stack* stack = &kNoStack;
  std::vector<std::string> evidence;
  std::vector<Fix> fixes;
  std::string wont_help;
  bool explains_oom = false;
  bool likely = false;           // inferred, not observed
  bool needs_hindsight = false;  // a program that is still setting up would look the same
  double weight = 0;             // for an OOM's causes, roughly their share of the card
  std::vector<const Process*> processes;
};

struct Run {
  std::filesystem::path path;
  bool is_latest = false;  // a bare `gpuwatch report` would show it
  std::vector<Process> processes;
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
