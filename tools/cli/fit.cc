#include <unistd.h>

#include <iostream>

#include "tools/cli/commands.h"
#include "tools/fit/inquiry.h"
#include "tools/trial/trial.h"

namespace gpuwatch {

int FitCommand(const TrialOptions& options, const Command& command) {
  constexpr int kDoesNotFit = 3;
  constexpr int kUnknown = 4;
  trial::CatchInterruptions();
  const bool is_json = options.format == "json";
  const auto write = [&](void (*part)(const fit::Answer&, Page&), const fit::Answer& answer) {
    Page page(WantsColour(STDOUT_FILENO));
    part(answer, page);
    std::cout << page.text() << std::flush;
  };
  const fit::Answer answer = fit::Inquire(command, options, [&](const fit::Answer& so_far) {
    if (is_json) return;
    std::cerr << "\n";
    write(fit::WriteText, so_far);
  });
  if (is_json) {
    std::cout << fit::Json(answer);
  } else {
    write(fit::WriteRest, answer);
  }
  if (!std::cout.flush()) throw std::runtime_error("can't write the answer");
  trial::PassOnInterruption();
  if (answer.fits <= trial::Fits::kTight) return 0;
  return answer.fits == trial::Fits::kNo ? kDoesNotFit : kUnknown;
}

}  // namespace gpuwatch
