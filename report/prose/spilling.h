// What is said about --spill.
#pragma once

#include <string>
#include <vector>

#include "report/model/run.h"

namespace gpuwatch {

// For the moment at which a GPU first spills. The process must have such a failure.
std::string FirstSpillLine(const Process& process, const Failure& spill);

// For each GPU that has spilled: what the program needed, and what was on the host.
std::vector<std::string> SpillSummary(const Process& process);
// Empty unless several processes spilled.
std::string SpillOfJob(const Run& run);

// For a process that ran out of memory: why spilling didn't save it, or else that it might. Empty
// if there is nothing to say.
std::string WhyNotSpilled(const Process& process);
bool MightSpill(const Process& process);

}  // namespace gpuwatch
