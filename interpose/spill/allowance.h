// The limit on pinned host memory, which all the processes of a run share.
#pragma once

#include "interpose/tracker/recorder.h"

namespace gpuwatch::spill {

// Has the gpuwatch program settle the limit, the first time. Gives it, or 0 if there is none.
Bytes OpenAllowance(Recorder& recorder);

// False if the run would pass its limit. Negative bytes are given back, which never fails.
bool Charge(Bytes bytes);

void ForgetAllowance();

}  // namespace gpuwatch::spill
