#pragma once

#include <ostream>

#include "report/model/run.h"

namespace gpuwatch {

// The leading process, as the pickle that torch.cuda.memory._dump_snapshot() writes.
void WritePyTorchSnapshot(const Run& run, std::ostream& out);

}  // namespace gpuwatch
