#include "tools/simgpu/state/state.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace gpuwatch::simgpu {
namespace {

pthread_once_t once = PTHREAD_ONCE_INIT;
const char* path;
State* state;

// Returns why it failed, or null.
const char* MapState() {
  const char* variable = getenv(kStateVariable);
  if (variable == nullptr) return "not set; start the command with `gpuwatch simulate`";
  path = strdup(variable);
  const int file = OpenStateFile();
  if (file < 0) return strerror(errno);

  struct stat status {};
  void* mapping = MAP_FAILED;
  if (fstat(file, &status) == 0 && status.st_size == sizeof(State)) {
    mapping = mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  close(file);
  if (mapping == MAP_FAILED || static_cast<State*>(mapping)->magic != kStateMagic) {
    return "not a state file of this version of gpuwatch";
  }
  state = static_cast<State*>(mapping);
  return nullptr;
}

}  // namespace

State* SharedState() {
  pthread_once(&once, [] {
    if (const char* reason = MapState()) {
      dprintf(STDERR_FILENO, "gpuwatch: no simulated GPU: %s: %s\n", kStateVariable, reason);
    }
  });
  return state;
}

int OpenStateFile() { return path == nullptr ? -1 : open(path, O_RDWR | O_CLOEXEC); }

}  // namespace gpuwatch::simgpu
