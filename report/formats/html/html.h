#pragma once

#include <ostream>

#include "report/model/run.h"

namespace gpuwatch {

// One page that needs no other file and no network.
void WriteHtml(const Run& run, std::ostream& out);

}  // namespace gpuwatch
