// Tries changes until the program runs to its end on the card.
#pragma once

#include "tools/fix/outcome.h"
#include "tools/trial/options.h"

namespace gpuwatch::fix {

// Shows its progress on stderr. Throws std::runtime_error if there is no card to try them on.
Outcome Search(const Command& command, const TrialOptions& options, bool unsafe);

}  // namespace gpuwatch::fix
