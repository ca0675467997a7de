#pragma once

#include <string>

#include "report/model/run.h"

namespace gpuwatch {

// The JSON that the page's scripts draw. It is private to them.
std::string PageData(const Run& run);

}  // namespace gpuwatch
