#pragma once

namespace gpuwatch {

// Writes "gpuwatch: " and one line to stderr. A closed pipe raises no signal.
[[gnu::format(printf, 1, 2)]] void Say(const char* format, ...);

// False if the process started without a stderr or has closed it: descriptor 2 may then be one of
// its own files.
bool HasStderr();

}  // namespace gpuwatch
