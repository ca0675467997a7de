#include "report/reader/default_folder.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "interpose/capture/places.h"
#include "report/reader/process_reader.h"

namespace gpuwatch {
namespace {

namespace fs = std::filesystem;

constexpr size_t kRunsKept = 20;

struct RunFolder {
  fs::path path;
  Millis started = 0;  // 0 if it has no capture
  bool alive = false;
};

std::vector<fs::path> Children(const fs::path& folder) {
  std::error_code error;
  return {fs::directory_iterator(folder, error), fs::directory_iterator{}};
}

// A run is named HOST-PID-START after the process that launched it.
bool LauncherIsAlive(const std::string& name) {
  const std::vector<std::string> parts = absl::StrSplit(name, '-');
  int pid = 0;
  if (parts.size() < 3 || !absl::SimpleAtoi(parts[parts.size() - 2], &pid)) return false;
  const auto status = capture::StatusOf(pid);
  return status && std::to_string(status->start_ticks) == parts.back();
}

std::vector<RunFolder> NewestFirst() {
  std::vector<RunFolder> runs;
  for (const fs::path& path : Children(DefaultFolder())) {
    if (std::error_code error;
        !fs::is_directory(path, error) || path.filename().string().starts_with('.')) {
      continue;
    }
    RunFolder& run = runs.emplace_back(RunFolder{path, 0, LauncherIsAlive(path.filename())});
    for (const fs::path& child : Children(path)) {
      if (child.extension() != capture::kSuffix) continue;
      try {
        CaptureFile file(child);
        run.started = std::max(run.started, file.header().started);
        run.alive = run.alive || IsAlive(file);
      } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): reading it will say
      }
    }
  }
  std::ranges::sort(runs, std::greater(), &RunFolder::started);
  return runs;
}

}  // namespace

fs::path DefaultFolder() {
  Path folder;
  if (capture::PrivateFolder(folder)) return folder.c_str();
  throw std::runtime_error(absl::StrCat(
      "can't use ", folder.c_str(), ": ",
      errno == EPERM ? "it isn't a private folder of yours; set TMPDIR" : strerror(errno)));
}

fs::path SideFolder(const std::string& name) {
  auto folder = DefaultFolder() / ("." + name);
  fs::create_directory(folder);
  return folder;
}

std::optional<fs::path> LatestRun() {
  const auto runs = NewestFirst();
  if (runs.empty() || runs.front().started == 0) return std::nullopt;
  return runs.front().path;
}

void PruneRuns() {
  if (Children(DefaultFolder()).size() <= kRunsKept) return;
  const auto runs = NewestFirst();
  for (size_t i = kRunsKept; i < runs.size(); ++i) {
    std::error_code error;
    if (!runs[i].alive) fs::remove_all(runs[i].path, error);
  }
}

}  // namespace gpuwatch
