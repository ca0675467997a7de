#include "report/pipeline/load.h"

#include <map>

#include "interpose/base/clock.h"
#include "report/analysis/facts.h"
#include "report/prose/headline.h"

namespace gpuwatch {
namespace {

namespace fs = std::filesystem;

// More than this many processes' blocks and histories are not kept in memory.
constexpr size_t kMostInFull = 16;

Process Load(const fs::path& capture, const ReadOptions& options,
             const std::shared_ptr<FramePool>& frames) {
  Process process = ReadProcess(capture, options, frames);
  EstablishFacts(process);
  return process;
}

// Keeps who holds what, and drops how it came about.
void DropDetails(Process& process) {
  std::map<const View*, std::shared_ptr<const View>> slimmed;
  for (auto* view :
       {&process.shown, &process.at_peak, &process.at_oom, &process.at_spill, &process.latest}) {
    if (!*view) continue;
    auto& slim = slimmed[view->get()];
    if (!slim) {
      View copy = {(*view)->moment, {}, (*view)->cards, (*view)->census, (*view)->census_state};
      for (const Memory& memory : (*view)->ledgers) {
        Memory& kept = copy.ledgers.emplace_back(Memory{.ordinal = memory.ordinal,
                                                        .tick = memory.tick,
                                                        .time = memory.time,
                                                        .owners = memory.owners,
                                                        .tensors = memory.tensors,
                                                        .pool = memory.pool,
                                                        .other = memory.other,
                                                        .pooled = memory.pooled,
                                                        .peak_tensors = memory.peak_tensors,
                                                        .peak_footprint = memory.peak_footprint,
                                                        .spill = memory.spill});
        if (view != &process.shown && view != &process.at_peak) continue;
        for (const Site& site : memory.sites) {
          if (site.live.bytes > 0) kept.sites.emplace_back(site).history = {};
        }
      }
      slim = std::make_shared<View>(std::move(copy));
    }
    *view = slim;
  }
}

Run Load(Listing listing, const ReadOptions& options) {
  Run run = std::move(listing.run);
  const auto frames = std::make_shared<FramePool>();
  const bool large = listing.captures.size() > kMostInFull;
  for (const fs::path& capture : listing.captures) {
    try {
      Process process = Load(capture, options, frames);
      if (large) Examine(process), DropDetails(process);
      run.processes.push_back(std::move(process));
    } catch (const std::runtime_error& error) {
      run.damaged.emplace_back(error.what());
    }
  }
  std::ranges::stable_sort(run.processes, {}, [](const Process& process) {
    return std::pair(process.rank.value_or(-1), process.started);
  });
  if (large && !run.processes.empty()) {
    Process& lead = run.processes[&Lead(run) - run.processes.data()];
    lead = Load(lead.capture, options, frames);
  }
  return run;
}

}  // namespace

Run ReadRun(const fs::path& path, const ReadOptions& options) {
  if (std::error_code error; !fs::is_directory(path, error)) {
    return {.path = path, .processes = {Load(path, options, std::make_shared<FramePool>())}};
  }
  Run run = Load(ListLatestRun(path), options);
  if (run.processes.empty()) {
    throw std::runtime_error(
        !run.damaged.empty()
            ? run.damaged.front()
            : path.string() + ": no capture there; only a process that uses CUDA writes one");
  }
  return run;
}

Run ReadNamedRun(const fs::path& folder, const std::string& name, const ReadOptions& options) {
  return Load(ListNamedRun(folder, name), options);
}

Run ReadCaptures(const std::vector<fs::path>& captures, const ReadOptions& options) {
  return Load({{.path = captures.at(0).parent_path()}, captures}, options);
}

void AddPeers(Run& run, Millis patience) {
  const Millis deadline = Now() + patience;
  const Process& process = run.processes.front();
  const auto frames = std::static_pointer_cast<FramePool>(process.storage);
  for (const fs::path& path : CapturesOfHost(process.capture.parent_path(), process.host)) {
    if (path == process.capture || Now() > deadline) continue;
    try {
      if (CaptureFile file(path); file.Text(file.header().run) != process.run) continue;
      DropDetails(run.peers.emplace_back(ReadProcess(path, {}, frames)));
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): its own report will say
    }
  }
}

}  // namespace gpuwatch
