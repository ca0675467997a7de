// Where this process stands among those that were launched with it.
#pragma once

#include "interpose/base/text.h"

namespace gpuwatch {

// The name that the processes of one launch share on this host.
Text<128> RunName();
// The name that a launcher gives the job on every host, or empty.
Text<128> JobName();
// -1 if there is none.
int Rank();

}  // namespace gpuwatch
