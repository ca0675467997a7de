// Looks at the machine around a process that is still there.
#pragma once

#include <filesystem>

#include "report/model/process.h"
#include "report/nvml/nvml.h"

namespace gpuwatch {

// NVML's view, with what can be known of whose each process is.
Reading TakeReading(const Nvml& nvml, const Process& process);

// Host memory that this user's job could still take, or 0 if unknown.
Bytes HostMemoryFree();

}  // namespace gpuwatch
