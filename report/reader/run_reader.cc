#include "report/reader/run_reader.h"

#include <algorithm>
#include <map>
#include <set>

#include "interpose/capture/places.h"

namespace gpuwatch {
namespace {

namespace fs = std::filesystem;

struct Entry {
  fs::path capture;
  std::string run;
  std::string host;
  Millis started;
  Millis ended;
};

std::vector<fs::path> FilesIn(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> files(fs::directory_iterator(folder, error), fs::directory_iterator{});
  if (error) throw std::runtime_error(folder.string() + ": " + error.message());
  std::ranges::sort(files);
  return files;
}

std::vector<Entry> ListCaptures(const fs::path& folder, Run& run) {
  std::vector<Entry> entries;
  for (const fs::path& path : FilesIn(folder)) {
    if (path.extension() != capture::kSuffix) continue;
    try {
      CaptureFile file(path);
      const capture::Header header = file.header();
      entries.push_back({path, file.Text(header.run), file.Text(header.host), header.started,
                         header.ended != 0 ? header.ended : INT64_MAX});
    } catch (const std::runtime_error& error) {
      run.damaged.emplace_back(error.what());
    }
  }
  return entries;
}

// Hosts name their runs apart. Each one's latest belongs to the job if it lasted into the newest.
std::set<std::string> LatestRuns(const std::vector<Entry>& entries) {
  std::map<std::string, const Entry*> latest;
  const Entry* newest = nullptr;
  for (const Entry& entry : entries) {
    const Entry*& of_host = latest[entry.host];
    if (!of_host || entry.started > of_host->started) of_host = &entry;
    if (!newest || entry.started > newest->started) newest = &entry;
  }
  std::set<std::string> runs;
  for (const auto& [host, entry] : latest) {
    if (entry == newest || entry->ended >= newest->started) runs.insert(entry->run);
  }
  return runs;
}

void ReadInto(Run& run, const std::vector<Entry>& entries, const std::set<std::string>& names,
              const ReadOptions& options) {
  const auto frames = std::make_shared<FramePool>();
  for (const Entry& entry : entries) {
    try {
      if (names.contains(entry.run)) {
        run.processes.push_back(ReadProcess(entry.capture, options, frames));
      }
    } catch (const std::runtime_error& error) {
      run.damaged.emplace_back(error.what());
    }
  }
  std::ranges::stable_sort(run.processes, {}, [](const Process& process) {
    return std::pair(process.rank.value_or(-1), process.started);
  });
  for (const fs::path& path : FilesIn(run.path)) {
    const auto of_run = [&](const std::string& name) {
      return path.filename().string().starts_with(name + ".");
    };
    if (std::ranges::none_of(names, of_run)) continue;
    run.watched += path.extension() == capture::kWatchedSuffix;
    run.recording_failed += path.extension() == capture::kFailedSuffix;
    run.cpu_only_pytorch = run.cpu_only_pytorch || path.extension() == capture::kCpuOnlySuffix;
  }
}

}  // namespace

Run ReadRun(const fs::path& path, const ReadOptions& options) {
  Run run = {.path = path};
  if (std::error_code error; !fs::is_directory(path, error)) {
    run.processes.push_back(ReadProcess(path, options, std::make_shared<FramePool>()));
    return run;
  }
  const auto entries = ListCaptures(path, run);
  ReadInto(run, entries, LatestRuns(entries), options);
  if (run.processes.empty()) {
    throw std::runtime_error(
        !run.damaged.empty()
            ? run.damaged.front()
            : path.string() + ": no capture there; only a process that uses CUDA writes one");
  }
  return run;
}

Run ReadNamedRun(const fs::path& folder, const std::string& name, const ReadOptions& options) {
  Run run = {.path = folder};
  ReadInto(run, ListCaptures(folder, run), {name}, options);
  return run;
}

// Under another name until it is whole: other hosts may be reading the folder.
void CopyOut(const fs::path& capture, const fs::path& folder) {
  for (const fs::path& file : {NotesPath(capture), capture}) {
    if (!fs::exists(file)) continue;
    const fs::path copy = folder / file.filename();
    const fs::path part = fs::path(copy) += ".part";
    fs::copy_file(file, part, fs::copy_options::overwrite_existing);
    fs::rename(part, copy);
  }
}

void RemoveMarkers(const fs::path& folder, const std::string& name) {
  if (!fs::exists(folder)) return;
  for (const fs::path& path : FilesIn(folder)) {
    if (path.filename().string().starts_with(name + ".")) fs::remove(path);
  }
  std::error_code not_empty;
  if (folder.filename() == name) fs::remove(folder, not_empty);
}

}  // namespace gpuwatch
