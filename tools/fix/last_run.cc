#include "tools/fix/last_run.h"

#include "absl/strings/str_cat.h"
#include "interpose/capture/places.h"
#include "report/pipeline/load.h"
#include "report/prose/command.h"
#include "report/prose/words.h"
#include "report/reader/default_folder.h"

namespace gpuwatch::fix {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> RecentCaptures() {
  std::vector<fs::path> captures;
  std::error_code error;
  for (const fs::path& run : fs::directory_iterator(DefaultFolder(), error)) {
    for (const fs::path& file : fs::directory_iterator(run, error)) {
      if (file.extension() == capture::kSuffix) captures.push_back(file);
    }
  }
  return captures;
}

// Of those that began in this folder.
std::optional<Run> LastRunOf(const Command& command) {
  std::optional<std::tuple<Millis, fs::path, std::string>> latest;
  for (const fs::path& path : RecentCaptures()) {
    try {
      CaptureFile file(path);
      if (file.Text(file.header().folder) == fs::current_path() &&
          LoadNotes(path).command == CommandMark(command)) {
        latest = std::max(latest, {{file.header().started, path, file.Text(file.header().run)}});
      }
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it is of no use here
    }
  }
  if (!latest) return std::nullopt;
  return ReadNamedRun(std::get<fs::path>(*latest).parent_path(), std::get<std::string>(*latest),
                      {});
}

std::string Describe(const std::string& place, Bytes request) {
  return absl::StrCat("at ", place, ", asking for ", Size(request));
}

}  // namespace

void CompareWithLastRun(Outcome& outcome) {
  const auto run = LastRunOf(outcome.draft.OriginalCommand());
  const Process* failed = run ? run->FirstToFail() : nullptr;
  const trial::Measurement& trial = outcome.first;
  if (!failed || (failed->state == ProcessState::kExited && failed->exit_status == 0) ||
      trial.ending == trial::Ending::kInterrupted) {
    return;
  }
  const std::string place = Place(*failed->oom->stack);
  const bool ran_out = trial.ending == trial::Ending::kOutOfMemory;
  outcome.same_as_last_run =
      ran_out && trial.oom_place == place && trial.oom_request == failed->oom->requested;
  outcome.last_run = absl::StrCat(
      "Your last run of this command", failed->simulation ? ", on a simulated GPU," : "",
      " ran out of memory ", Describe(place, failed->oom->requested), ". ");
  if (*outcome.same_as_last_run) {
    outcome.last_run += "The first trial failed at the same line, with the same request.";
    return;
  }
  absl::StrAppend(&outcome.last_run, "The first trial ",
                  ran_out ? "did so " + Describe(trial.oom_place, trial.oom_request) : "didn't",
                  ", so this answer is less sure. The card, what else was on it, or the program "
                  "may differ from then.");
}

}  // namespace gpuwatch::fix
