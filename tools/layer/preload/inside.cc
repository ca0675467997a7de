#include "tools/layer/preload/inside.h"

#include <sys/file.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <utility>

#include "interpose/capture/places.h"
#include "interpose/loader/module.h"

namespace gpuwatch::layer {
namespace {

constinit pthread_once_t once = PTHREAD_ONCE_INIT;
constinit Shared* shared = nullptr;
constinit Text<kLongestPath> files;
constinit Text<kLongestPath> work;
constinit Text<kLongestPath> machine;

// The mapping keeps the file's lock, which tells the keeper that this process is part of the run.
Shared* Map(const char* folder) {
  const long file = syscall(SYS_open, Name(folder).Add(kShared).c_str(), O_RDWR | O_CLOEXEC);
  syscall(SYS_flock, file, LOCK_SH);
  // A process that can't reach the layer, as after a change of user, writes only our own files.
  const int kind = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  const long address = syscall(SYS_mmap, 0, sizeof(Shared), PROT_READ | PROT_WRITE, kind, file, 0);
  syscall(SYS_close, file);
  if (address == -1) abort();
  auto* mapped = reinterpret_cast<Shared*>(address);
  if (file >= 0) return mapped;
  mapped->mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  const auto fill = [](auto& text, const char* with) {
    snprintf(text.data(), text.size(), "%s", with ? with : "");
  };
  fill(mapped->real_files, getenv(capture::kSimulatedVariable));
  fill(mapped->captures, getenv(capture::kOutVariable));
  gethostname(mapped->capture_prefix.data(), mapped->capture_prefix.size());
  return mapped;
}

void Join() {
  const int error = errno;
  if (const char* state = getenv(capture::kSimulatedVariable)) machine.Add("%s-machine", state);
  if (const char* folder = getenv(kVariable)) {
    files.Add("%s%s", folder, kFiles);
    work.Add("%s%s", folder, kWork);
    shared = Map(folder);
  }
  errno = error;
}

// Before the program can change its environment.
[[gnu::constructor]] void AtLoad() { SharedState(); }

// Otherwise the keeper would speak only after the shell's prompt.
[[gnu::destructor]] void AtExit() {
  if (shared == nullptr || shared->command != getpid()) return;
  const timespec deadline = {time(nullptr) + 10, 0};
  sem_post(&shared->exiting);
  sem_timedwait(&shared->settled, &deadline);
}

}  // namespace

Shared* SharedState() { return pthread_once(&once, Join), shared; }
std::string_view FilesFolder() { return files.view(); }
std::string_view MachineFolder() { return SharedState(), machine.view(); }
Name WorkFile(int number) { return Name(work.view()).Add(Text<16>().Add("/%d", number).view()); }

bool Name::ReadDescriptor(int file) {
  if (file != AT_FDCWD) return ReadLink(LinkTo(file).c_str()) && data_[0] == '/';
  const long size = syscall(SYS_getcwd, data_, sizeof(data_));
  return Cut(size > 0 ? size - 1 : 0).view().starts_with('/');
}

Lock::Lock() {
  if (pthread_mutex_lock(&shared->mutex) == EOWNERDEAD) pthread_mutex_consistent(&shared->mutex);
}
Lock::~Lock() { pthread_mutex_unlock(&shared->mutex); }

bool Say(std::string_view text) {
  struct stat status;
  return syscall(SYS_fstat, STDERR_FILENO, &status) == 0 &&
         status.st_ino == shared->output_inodes[1] &&
         syscall(SYS_write, STDERR_FILENO, text.data(), text.size()) > 0;
}

void MakePrintable(char* text, size_t size) {
  std::replace_if(
      text, text + size, [](char c) { return c < ' ' || c > '~'; }, '?');
}

[[gnu::noinline]] void Tell(std::string_view before, std::string_view name,
                            std::string_view after) {
  const int error = errno;
  Name text = Name("gpuwatch: ").Add(before).Add(name).Add(after);
  MakePrintable(const_cast<char*>(text.c_str()), text.view().size());
  Say(text.Add("\n").view());
  errno = error;
}

long Checked(long result) {
  if (result < 0 && (errno == ENOSPC || errno == EDQUOT)) shared->disk_full = true;
  return result;
}

// dlsym may call malloc, and the program's allocator may be what called a hook.
void* Next(std::atomic<void*>& known, const char* name) {
  if (known != nullptr) return known;
  bool after_us = false;
  void* found = nullptr;
  AnyModule([&](const Module& module) {
    return std::exchange(after_us, after_us || module.IsOurs()) && (found = module.Find(name));
  });
  // Each libc lacks a few of the names, and their hooks don't need it.
  return known = found != nullptr ? found : reinterpret_cast<void*>(abort);
}

// For tools/trial/inside/preloading.py.
extern "C" [[gnu::visibility("default")]] int gpuwatch_layer_files_written() {
  return SharedState()->files_written;
}

// The simulated driver calls it when the program reads a result, and Python at hollow weights.
extern "C" [[gnu::visibility("default")]] void gpuwatch_layer_note_made_up() {
  if (SharedState() != nullptr) shared->made_up = true;
}

}  // namespace gpuwatch::layer
