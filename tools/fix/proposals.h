// Asks tools/trial/inside/propose, in the user's own Python, for the edits that need a real parser.
#pragma once

#include "tools/fix/situation.h"

namespace gpuwatch::fix {

// Empty where the program is no PyTorch program. `advice` may become options of the command.
std::vector<Change> ProposalsFor(const Situation& situation, const std::vector<Advice>& advice);

}  // namespace gpuwatch::fix
