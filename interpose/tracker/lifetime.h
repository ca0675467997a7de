// What happens when the process starts, forks and exits.
#pragma once

namespace gpuwatch {

// Each may be called more than once: hooks can run before our constructor.
void WatchForks();
void WatchExit();

}  // namespace gpuwatch
