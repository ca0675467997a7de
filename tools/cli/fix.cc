#include <unistd.h>

#include <iostream>

#include "tools/cli/commands.h"
#include "tools/fix/patch.h"
#include "tools/fix/search.h"
#include "tools/trial/trial.h"

namespace gpuwatch {
namespace {

// Gives why the edits weren't made, or nothing.
std::string Apply(const FixOptions& options, std::filesystem::file_time_type began,
                  fix::Outcome& outcome) try {
  if (!outcome.is_enough || outcome.draft.Alterations().files.empty()) return "";
  if (outcome.was_interrupted) return "it was interrupted, so no file was written";
  if (outcome.evidence.effect > Effect::kRounding && !options.unsafe) {
    return std::string("no file was written, because ") +
           (outcome.evidence.effect == Effect::kChangesResults
                ? "this changes the results"
                : "gpuwatch hasn't checked that this keeps the results") +
           ". To accept that, add --unsafe";
  }
  fix::Apply(outcome.draft, began);
  outcome.applied = true;
  return "";
} catch (const std::runtime_error& error) {
  return error.what();
}

}  // namespace

int FixCommand(const FixOptions& options, const Command& command) {
  constexpr int kStatuses[] = {0, 0, 3, 4};
  trial::CatchInterruptions();
  const auto began = std::filesystem::file_time_type::clock::now();
  fix::Outcome outcome = fix::Search(command, options.trials, options.unsafe);
  outcome.gpu_option = options.trials.gpu;
  outcome.asked_to_apply = options.apply;
  const std::string refusal = options.apply ? Apply(options, began, outcome) : "";
  if (options.trials.format == "json") {
    std::cout << fix::Json(outcome);
  } else {
    Page page(WantsColour(STDOUT_FILENO));
    fix::WriteText(outcome, page);
    std::cerr << "\n";
    std::cout << page.text();
  }
  if (!std::cout.flush()) throw std::runtime_error("can't write the answer");
  if (!refusal.empty()) std::cerr << "gpuwatch: " << Printable(refusal) << "\n";
  trial::PassOnInterruption();
  return refusal.empty() ? kStatuses[static_cast<int>(outcome.result)] : kOwnFailure;
}

}  // namespace gpuwatch
