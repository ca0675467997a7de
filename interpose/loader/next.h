// Where a call would have gone without us.
#pragma once

#include <cstdint>

namespace gpuwatch {

// The definition of `name` that the loader would have bound for the code at `caller` (which may be
// null), or null. `name` must be a literal: answers are cached by its address.
void* NextDefinition(const char* name, const void* caller);

// The next dlsym: libc's, or another preloaded hook's.
void* NextDlsym(void* handle, const char* name);

// Whether the code at `address` was loaded with the program, and so sees global symbols only.
bool LoadedAtStart(const void* address);
void CountStartupModules();
// Whether this library was opened by a running program, not preloaded.
bool LoadedLate();

// Changes whenever a module may have been unloaded, so that nothing keyed by address outlives it.
uint64_t UnloadEpoch();
void AdvanceUnloadEpoch();

}  // namespace gpuwatch
