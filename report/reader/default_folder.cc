#include "report/reader/default_folder.h"

#include <sys/stat.h>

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
    // A link is to a folder of the user's, which may be large or far away.
    if (struct stat link; lstat(path.c_str(), &link) == 0 && S_ISLNK(link.st_mode)) {
      run.started = link.st_mtim.tv_sec * 1000 + link.st_mtim.tv_nsec / 1'000'000;
      continue;
    }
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
  const Path folder = capture::DefaultFolderIn(getenv("TMPDIR"));
  if (capture::MakePrivateFolder(folder.c_str())) return folder.c_str();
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
  return fs::canonical(runs.front().path);
}

void RememberRun(const std::string& name, const fs::path& folder) {
  const Path own = capture::DefaultFolderIn(getenv("TMPDIR"));
  std::error_code known_already;
  if (capture::MakePrivateFolder(own.c_str()))
    fs::create_directory_symlink(folder, fs::path(own.c_str()) / name, known_already);
}

fs::path ExpandHome(const std::string& typed) {
  const char* home = getenv("HOME");
  return home && typed.starts_with("~/") ? home + typed.substr(1) : typed;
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
