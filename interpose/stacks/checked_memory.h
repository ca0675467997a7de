#pragma once

#include <cstdint>

namespace gpuwatch {

// Replaces libunwind's `access_mem`. Its own checks an address by writing it to a pipe, and if the
// program has closed that pipe and reused its descriptors, it reads and writes the program's files.
int AccessMemory(void* address_space, uintptr_t address, uintptr_t* value, int write, void* cursor);

}  // namespace gpuwatch
