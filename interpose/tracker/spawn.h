#pragma once

namespace gpuwatch {

enum class Spawned { kSucceeded, kFailed, kNotStarted, kTimedOut };

// Runs a program with our stderr, no other descriptor and no preload, and kills it if it is slow.
// The watched process sees no SIGCHLD, no child in wait() and no fork handler.
Spawned SpawnAndWait(const char* const arguments[], int patience_millis);

}  // namespace gpuwatch
