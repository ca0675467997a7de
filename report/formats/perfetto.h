#pragma once

#include <ostream>

#include "report/model/run.h"

namespace gpuwatch {

// Every process's memory over time, as counters in Chrome's JSON trace format.
void WritePerfetto(const Run& run, std::ostream& out);

}  // namespace gpuwatch
