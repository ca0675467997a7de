// What the layer needs in order to live inside another program. A signal handler, the program's
// allocator or a vfork's child may be what calls a hook, so hooks keep their data on the stack.
// They reach the kernel by `syscall`, because libc's names lead back to the hooks.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <type_traits>

#include "interpose/base/text.h"
#include "tools/layer/shared.h"

namespace gpuwatch::layer {

// Unlike Text, it costs nothing to make.
class Name {
 public:
  Name() { data_[0] = '\0'; }
  explicit Name(std::string_view text) { Cut(0).Add(text); }
  Name(const Name& other) : Name(other.view()) {}
  Name& operator=(const Name& other) { return this == &other ? *this : Cut(0).Add(other.view()); }

  // What doesn't fit leaves it full, for the caller to refuse.
  Name& Add(std::string_view text) {
    const size_t count = UpTo(text, kLongestPath - size_).size();
    memmove(data_ + size_, text.data(), count);
    return Cut(size_ + count);
  }
  Name& Cut(size_t size) { return data_[size_ = size] = '\0', *this; }
  bool ReadLink(const char* link, int folder = AT_FDCWD) {
    const long size = syscall(SYS_readlinkat, folder, link, data_, kLongestPath);
    return !Cut(size < 0 ? 0 : size).empty();
  }
  bool ReadDescriptor(int file);  // which may be AT_FDCWD

  [[nodiscard]] const char* c_str() const { return data_; }
  [[nodiscard]] std::string_view view() const { return {data_, size_}; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] bool full() const { return size_ == kLongestPath; }

 private:
  size_t size_ = 0;
  char data_[kLongestPath + 1];
};

// Null in a run that has no layer.
Shared* SharedState();
std::string_view FilesFolder();
Name WorkFile(int number);  // a NumberedCopy, or a scratch file if it is negative
// Where the simulated GPU keeps its device files and the like. It stands for "/".
std::string_view MachineFolder();

class Lock {
 public:
  Lock();
  Lock(const Lock&) = delete;
  ~Lock();
};

template <typename Result = int>
Result Fail(int error) {
  errno = error;
  if constexpr (std::is_pointer_v<Result>) return nullptr;
  if constexpr (!std::is_pointer_v<Result>) return -1;
}

inline bool Lstat(const Name& path, struct stat& status) {
  return syscall(SYS_lstat, path.c_str(), &status) == 0;
}
inline Text<32> LinkTo(int file) { return Text<32>().Add("/proc/self/fd/%d", file); }

// Gives false if stderr is no longer the user's.
bool Say(std::string_view text);
// Says a sentence about a name that came from the program.
void Tell(std::string_view before, std::string_view name, std::string_view after);
// Such a name must not steer the user's terminal.
void MakePrintable(char* text, size_t size);
// Passes on the result of a change to the layer, and tells the user if it failed on a full disk.
long Checked(long result);

// Looks up the definition that a hook hides.
void* Next(std::atomic<void*>& known, const char* name);

// The hook has a name of its own in C++, so that it needn't repeat the header's declaration. Its
// body may call `real`, which is looked up at load: the loader may be locked after a fork.
#define HOOK(result, name, parameters, ...)                                    \
  static constinit std::atomic<void*> next_##name = nullptr;                   \
  [[gnu::constructor]] static void find_##name() { Next(next_##name, #name); } \
  [[gnu::visibility("default")]] result hook_##name parameters __asm__(#name); \
  result hook_##name parameters {                                              \
    [[maybe_unused]] auto* real =                                              \
        reinterpret_cast<result(*) parameters>(Next(next_##name, #name));      \
    __VA_ARGS__;                                                               \
  }
#define HOOK_AND_64(result, name, ...) \
  HOOK(result, name, __VA_ARGS__) HOOK(result, name##64, __VA_ARGS__)

}  // namespace gpuwatch::layer
