#pragma once

#include <ostream>

#include "report/model/run.h"

namespace gpuwatch {

// As docs/report.schema.json describes.
void WriteJson(const Run& run, std::ostream& out);

}  // namespace gpuwatch
