// The report as people read it.
#pragma once

#include "report/formats/page.h"
#include "report/model/run.h"

namespace gpuwatch {

// The verdict, the findings, the cards, the variables, the lines and the device story.
void WriteReport(const Run& run, Page& page);

// The headline, the cause and the first fix, for below a traceback.
void WriteVerdict(const Run& run, Page& page);
// What follows the last line of a process that has spilled.
void WriteSpillCause(const Run& run, Page& page);
// One line, for an OOM whose cause has been reported before.
void WriteRepeat(const Run& run, Page& page);
// For a run of several processes: a row for each, and the rank that differs from its peers.
void WriteProcesses(const Run& run, Page& page);
// The same under a line that sums up a run which didn't die of an OOM.
void WriteJobLine(const Run& run, Page& page);
// A finding that needs no OOM.
void WriteWarning(const Run& run, const Finding& finding, Page& page);
// One line: which GPUs a process used, and how much of them.
void WriteExitLine(const Run& run, const Process& process, Page& page);

}  // namespace gpuwatch
