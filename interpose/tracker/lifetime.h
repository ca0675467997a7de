// What happens when the process starts, forks and exits.
#pragma once

namespace gpuwatch {

// Each may be called more than once: hooks can run before our constructor.
void WatchForks();
void WatchExit();

// For _exit. It is safe in a signal handler, and after vfork.
void RecordImmediateExit(int status);

}  // namespace gpuwatch
