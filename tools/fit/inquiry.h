// Decides which runs a question takes, and makes them.
#pragma once

#include <functional>

#include "tools/fit/answer.h"
#include "tools/launch/command.h"
#include "tools/trial/options.h"

namespace gpuwatch::fit {

// Shows its progress on stderr. `answered` is called once all but the other cards' verdicts is
// known. Throws std::runtime_error for a question that can't be asked.
Answer Inquire(const Command& command, const TrialOptions& options,
               const std::function<void(const Answer&)>& answered);

}  // namespace gpuwatch::fit
