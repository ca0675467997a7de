// The program's commands. Each returns its exit status, or throws std::exception with one line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/model/process.h"
#include "report/verdict/limits.h"
#include "tools/launch/command.h"
#include "tools/trial/options.h"

namespace gpuwatch {

struct RunOptions {
  std::optional<std::string> out;
  std::optional<std::string> expect_gpu;
  std::optional<std::string> max_memory;
  std::optional<std::string> simulate;
  std::optional<std::string> spill_limit;
  std::vector<std::string> write;
  std::optional<bool> no_gpu;
  std::optional<bool> stop;
  std::optional<bool> native;
  std::optional<bool> spill;
};
int RunCommand(RunOptions options, const Command& command);

int SimulateCommand(const std::string& spec, const std::vector<std::string>& write,
                    const Command& command);

int FitCommand(const TrialOptions& options, const Command& command);

struct FixOptions {
  TrialOptions trials;
  bool apply = false;
  bool unsafe = false;
};
int FixCommand(const FixOptions& options, const Command& command);

struct ReportOptions {
  std::string path;
  std::string format;
  std::optional<Moment> at;
  std::string output;
  bool owners = false;
};
std::vector<std::string> FormatNames();
int ReportCommand(const ReportOptions& options);

struct DiffOptions {
  std::string before;
  std::string after;
  std::string format;
  std::optional<Moment> at;
  std::optional<GrowthLimit> max_growth;
};
int DiffCommand(const DiffOptions& options);

// `path` may be empty. Without a terminal it prints one frame, as it does with `once`.
int TopCommand(const std::string& path, bool once);

// What the library starts, while the thread that saw the event waits.
int NotifyCommand(const std::string& name, const std::string& capture);

}  // namespace gpuwatch
