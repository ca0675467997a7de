#pragma once

#include <ostream>

#include "report/model/run.h"

namespace gpuwatch {

// Every process's sites as one gzipped heap profile.
void WritePprof(const Run& run, std::ostream& out);

}  // namespace gpuwatch
