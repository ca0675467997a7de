#ifndef TOOLS_SIMGPU_GENERATED_H_
#define TOOLS_SIMGPU_GENERATED_H_

#include "tools/simgpu/state/notes.h"

// What generate.sh writes for each library, from the headers that it is built with.
namespace gpuwatch::simgpu {

struct EntryPoint {
  const char* name;  // without any suffix
  int version;       // the one that introduced this ABI
  bool per_thread_stream;
  int (*function)();
};

// The driver's, sorted by name and then version, and ended by a null name.
extern const EntryPoint kEntryPoints[];

// The enumerator with this value, or null.
const char* StatusName(int status);

// Not generated: each library defines this, to give its own status for a refused call.
int NotSupported();

}  // namespace gpuwatch::simgpu

// Weak, so that implementing a call takes nothing but its definition.
#define SIMGPU_REFUSED(name)                  \
  extern "C" [[gnu::weak]] int name() {       \
    gpuwatch::simgpu::NoteUnsupported(#name); \
    return gpuwatch::simgpu::NotSupported();  \
  }

#endif  // TOOLS_SIMGPU_GENERATED_H_
