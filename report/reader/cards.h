#pragma once

#include <optional>

#include "report/model/process.h"

namespace gpuwatch {

// Accounts for every byte of a card, as the process `pid` saw it when it held `memory`.
// `reading` may be null, or from another moment. `driver_free` is cuMemGetInfo's at this one.
Card AccountFor(const Gpu& gpu, const Memory& memory, int pid, const Reading* reading,
                std::optional<Bytes> driver_free);

// What NVML charged the process beyond its allocations, if it could be told from the others.
std::optional<Bytes> ContextBytes(const std::string& uuid, int pid, const Reading& reading);

}  // namespace gpuwatch
