// What is known of the memory that --spill has put on the host.
#pragma once

#include <map>
#include <optional>

#include "interpose/capture/spill_files.h"
#include "report/model/process.h"

namespace gpuwatch {

// What was on the host in the last whole step.
std::map<Role, Bytes> SpilledByRole(const Process& process, Ordinal ordinal);

// The usual length of the latest whole steps that began after a tick, if there are any.
std::optional<Millis> StepMillis(const Memory& memory, uint64_t after_tick);

// What the library needs to know of the program, to choose the pages that it moves.
capture::StepFacts StepFactsOf(const Memory& memory);

}  // namespace gpuwatch
