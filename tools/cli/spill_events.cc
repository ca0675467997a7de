#include "tools/cli/spill_events.h"

#include <unistd.h>

#include <fstream>
#include <set>

#include "absl/strings/str_cat.h"
#include "interpose/capture/patience.h"
#include "report/analysis/spill.h"
#include "report/announce/printed.h"
#include "report/formats/page.h"
#include "report/nvml/host.h"
#include "report/nvml/observer.h"
#include "report/pipeline/load.h"
#include "report/prose/spilling.h"
#include "report/prose/words.h"
#include "report/verdict/limits.h"
#include "tools/cli/deliver.h"
#include "tools/launch/installation.h"

namespace gpuwatch {
namespace {

namespace fs = std::filesystem;

// The library sees the whole file or none, and the first writer wins.
template <typename Record>
void WriteOnce(const fs::path& path, const Record& record) {
  const fs::path part = fs::path(path) += absl::StrCat(".", getpid());
  std::ofstream stream(part, std::ios::binary);
  std::error_code error;
  if (stream.write(reinterpret_cast<const char*>(&record), sizeof(record)).flush())
    fs::create_hard_link(part, path, error);
  fs::remove(part, error);
}

}  // namespace

void SettleSpillLimit(CaptureFile& file) try {
  const char* typed = getenv(capture::kSpillLimitVariable);
  const capture::Allowance allowance = {
      .limit = typed && *typed ? ParseLimit(capture::kSpillLimitVariable, typed)
                               : capture::DefaultSpillLimit(HostMemoryFree(file.header().pid))};
  WriteOnce(file.path().parent_path() / (file.Text(file.header().run) + capture::kAllowanceSuffix),
            allowance);
} catch (const std::runtime_error& error) {
  throw std::runtime_error(absl::StrCat(error.what(), ". So nothing will spill."));
}

void FollowSpill(CaptureFile& file, bool is_first) {
  std::optional<Observer> observer;
  ReadOptions options;
  if (is_first) {
    observer.emplace(file, NvmlFor, capture::kOtherGpusMillis);
    options.observe = [&](CaptureFile& read, const Process& process, Notes& notes) {
      observer->AddTo(notes, process, /*at_oom=*/false);
      if (!notes.at_spill && process.spill) {
        notes.at_spill = notes.latest;
        const auto steps = LastSteps(process.latest->MemoryOf(process.spill->ordinal), 0);
        notes.step_before_spill = steps ? steps->each() : 0;
      }
      SaveNotes(read.path(), notes);
    };
  }
  const Run run = ReadRun(file.path(), options);
  const Process& process = run.processes.front();
  for (const Memory& memory : process.latest->ledgers) {
    if (memory.spill.limit == 0) continue;
    const fs::path path = fs::path(file.path()) +=
        absl::StrCat(capture::kStepFactsSuffix, static_cast<int>(memory.ordinal));
    fs::remove(path);
    WriteOnce(path, StepFactsOf(memory));
  }
  if (!is_first) return;
  Printed printed(file.path().parent_path(), process.run);
  std::set<Ordinal> told;
  for (const Failure& spill : process.spills) {
    if (!told.insert(spill.ordinal).second) continue;
    // The ranks of a job spill at the same line, and one of them says so for all.
    const std::string identity = absl::StrCat("spill ", Place(*spill.stack), " ",
                                              process.rank ? 0 : static_cast<int>(spill.ordinal));
    if (!printed.IsNews(identity, process.pid)) continue;
    Deliver(Printable(absl::StrCat("gpuwatch: ", process.rank ? Name(process) + ": " : "",
                                   FirstSpillLine(process, spill))) +
            "\n");
  }
}

}  // namespace gpuwatch
