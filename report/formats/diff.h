#pragma once

#include "report/formats/page.h"
#include "report/model/run.h"

namespace gpuwatch {

// What changed from one run to another, by site, for each run's leading process.
void WriteDiff(const Run& before, const Run& after, Page& page);

}  // namespace gpuwatch
