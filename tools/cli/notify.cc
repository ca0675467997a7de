#include <unistd.h>

#include <fstream>
#include <iostream>

#include "interpose/capture/places.h"
#include "report/causes/causes.h"
#include "report/devices/cpu_request.h"
#include "report/devices/selection.h"
#include "report/nvml/observe.h"
#include "report/reader/default_folder.h"
#include "report/reader/run_reader.h"
#include "tools/cli/announce.h"
#include "tools/cli/commands.h"
#include "tools/cli/installation.h"

namespace gpuwatch {
namespace {

namespace fs = std::filesystem;

Command CommandLineOf(int pid) {
  std::ifstream stream("/proc/" + std::to_string(pid) + "/cmdline");
  Command words;
  for (std::string word; std::getline(stream, word, '\0');) words.push_back(word);
  return words;
}

void Observe(bool at_oom, CaptureFile& file, const Process& process, Notes& notes) {
  const Nvml nvml = NvmlFor(file.Text(file.header().simulation));
  notes.latest = TakeReading(nvml, process);
  if (at_oom) notes.at_oom = notes.latest;
  for (const Gpu& gpu : process.gpus) {
    if (gpu.has_context) notes.at_context.try_emplace(gpu.uuid, *notes.latest);
  }
  if (notes.cpu_request.empty()) notes.cpu_request = CpuOption(CommandLineOf(process.pid));
  if (at_oom || !notes.at_oom) notes.host_free = HostMemoryFree();
  notes.simulation = nvml.Simulation();
  SaveNotes(file.path(), notes);
}

// Tells the library which of its ordinals are allowed.
void AnswerExpected(const Process& process) {
  const auto expected = ResolveExpected(process.expected_gpus, process.machine);
  uint64_t allowed = 0;
  for (const Gpu& gpu : process.gpus) {
    if (std::ranges::count(expected, gpu.uuid) > 0)
      allowed |= uint64_t{1} << static_cast<int>(gpu.ordinal);
  }
  std::ofstream(fs::path(process.capture) += capture::kExpectedSuffix) << std::hex << allowed;
}

void Announce(const std::string& event, const Run& run) {
  const Process& process = run.processes.front();
  Printed printed(process.capture.parent_path(), process.run);
  Page page(WantsColour(STDERR_FILENO));
  if (event == "oom") {
    AnnounceOom(run, process.pid, printed, page);
  } else if (event != "exit") {
    AnnounceWarnings(run, /*with_hindsight=*/false, process.pid, printed, page);
  } else if (!process.Has(capture::kUnderRun)) {
    AnnounceEnd(run, process.exit_status != 0, process.pid, printed, page);
  }
  if (event == "stop")
    page.Gap().Line("gpuwatch: stopped the process before that call went through");
  std::cerr << page.text();
}

}  // namespace

int NotifyCommand(const std::string& event, const std::string& capture) {
  // The library blocked every signal before starting us. That suits a closed stderr, a file-size
  // limit and Ctrl-C alike, and its time limit still ends us.
  std::string copy_to;
  ReadOptions options;
  options.observe = [&](CaptureFile& file, const Process& process, Notes& notes) {
    copy_to = file.Text(file.header().copy_to);
    Observe(event == "oom", file, process, notes);
  };
  try {
    Run run = ReadRun(capture, options);
    if (event == "gpus") {
      AnswerExpected(run.processes.front());
      return 0;
    }
    // A third of the time that the library will wait.
    if (event == "oom" || (event == "exit" && run.processes.front().rank)) AddPeers(run, 700);
    Diagnose(run);
    run.path = copy_to.empty() ? run.path.parent_path() : fs::path(copy_to);
    Announce(event, run);
    RememberRun(run.processes.front().run, run.path);
    if (!copy_to.empty()) CopyOut(capture, copy_to);
    if (event == "exit") PruneRuns();
  } catch (const std::exception& error) {
    // The library would only add that we failed.
    if (event != "story") std::cerr << "gpuwatch: " << Printable(error.what()) << "\n";
  }
  return 0;
}

}  // namespace gpuwatch
