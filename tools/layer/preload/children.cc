// Starting programs and loading libraries, which the run itself may have written. A child that is
// given an environment of its own, as by `env -i`, stays in the layer.
#include <alloca.h>
#include <dlfcn.h>
#include <spawn.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "interpose/base/processor.h"
#include "tools/layer/preload/changes.h"

namespace gpuwatch::layer {
namespace {

using Path = const char*;
using Words = char* const*;
constexpr std::string_view kPreload = "LD_PRELOAD=";

constinit Text<kLongestPath> own_preload;   // LD_PRELOAD=this library
constinit Text<kLongestPath> own_variable;  // kVariable=the layer

[[gnu::constructor]] void AtLoad() {
  Dl_info self;
  if (SharedState() == nullptr || dladdr(&own_preload, &self) == 0) return;
  own_preload.Add("%s%s", kPreload.data(), self.dli_fname);
  own_variable.Add("%s=%s", kVariable, getenv(kVariable));
}

// Calls `call` with these variables, and ours where they are missing.
template <typename Call>
int InLayer(Words variables, Call call) {
  if (own_preload.empty()) return call(variables);
  size_t count = 0;
  while (variables != nullptr && variables[count] != nullptr) ++count;
  auto** all = static_cast<char**>(alloca((count + 3) * sizeof(char*)));
  std::string_view others;
  char** end = std::copy_if(variables, variables + count, all, [&](std::string_view entry) {
    if (entry.starts_with(kPreload)) others = From(entry, kPreload.size());
    return !entry.starts_with(kPreload) && UpTo(entry, entry.find('=')) != kVariable;
  });
  const bool preloaded = Contains(others, BaseName(own_preload.view()));
  if (preloaded && std::count(variables, variables + count, own_variable.view()) > 0) {
    return call(variables);
  }
  const size_t size = own_preload.view().size() + others.size() + 2;
  *end = static_cast<char*>(alloca(size));
  snprintf(*end++, size, "%s%s%s%s", kPreload.data(), others.empty() ? "" : others.data(),
           preloaded || others.empty() ? "" : ":",
           preloaded ? "" : own_preload.c_str() + kPreload.size());
  *end++ = const_cast<char*>(own_variable.c_str());
  *end = nullptr;
  return call(all);
}

// system and popen pass on the process's own environment.
void RestoreVariables() {
  InLayer(environ, [](Words all) {
    if (all == environ) return 0;
    while (all[2] != nullptr) ++all;
    return putenv(strdup(all[0])) | putenv(all[1]);
  });
}

// Gives where the run keeps this file, if the kernel wouldn't find it by itself. A real one keeps
// its spelling, which tells Python its environment and a library its $ORIGIN.
bool FindOwn(Path path, Node& node) {
  struct stat real;
  return SharedState() != nullptr && Resolve(AT_FDCWD, path, kFollow, node) == 0 && node.exists &&
         (syscall(SYS_stat, path, &real) != 0 || node.in_layer || node.numbered ||
          real.st_ino != node.status.st_ino);
}

template <typename Call>
int Starting(Path program, bool on_path, Words variables, Call call) {
  Node node;
  if (on_path && strchr(program, '/') == nullptr) {
    const char* folders = getenv("PATH");
    for (std::string_view rest = folders ? folders : "";
         SharedState() != nullptr && !rest.empty();) {
      const std::string_view folder = UpTo(rest, rest.find(':'));
      rest = From(rest, folder.size() + 1);
      const Name candidate = Name(folder.empty() ? "." : folder).Add("/").Add(program);
      if (access(candidate.c_str(), X_OK) != 0) continue;
      if (FindOwn(candidate.c_str(), node) && !node.is_folder()) program = node.readable();
      break;
    }
  } else if (FindOwn(program, node)) {
    program = node.readable();
  }
  return InLayer(variables, [&](Words all) { return call(program, all); });
}

// The execl family, as the execve family.
int ExecList(Path program, Path first, va_list rest, bool on_path, bool has_variables) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 1;
  for (Path word = first; word != nullptr; word = va_arg(counted, Path)) ++count;
  va_end(counted);
  auto** words = static_cast<char**>(alloca(count * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (size_t i = 1; i < count; ++i) words[i] = va_arg(rest, char*);
  return (on_path ? execvpe : execve)(program, words,
                                      has_variables ? va_arg(rest, Words) : environ);
}

constinit std::atomic<void*> next_dlopen = nullptr;

}  // namespace

// libgpuwatch gives this to the reporter, which has to see the captures and sources as the run
// does.
extern "C" [[gnu::visibility("default")]] const char* gpuwatch_layer_preload() {
  return own_preload.empty() ? nullptr : own_preload.c_str();
}

// A wrapper would lose its caller's RUNPATH, so this only changes the argument.
extern "C" [[gnu::used]] void* RouteDlopen(void** arguments) {
  const auto* path = static_cast<Path>(arguments[0]);
  if (Node node; path != nullptr && strchr(path, '/') != nullptr && FindOwn(path, node)) {
    arguments[0] = strdup(node.readable());
  }
  return Next(next_dlopen, "dlopen");
}
GPUWATCH_EXPORT_ROUTED(dlopen, RouteDlopen);

// clang-format off
#define START(on_path, ...) Starting(program, on_path, variables, [&](Path own, Words all) { return real(__VA_ARGS__); })
#define LIST(on_path, has_variables) va_list rest; va_start(rest, first); ExecList(program, first, rest, on_path, has_variables); va_end(rest); return -1
HOOK(int, execve, (Path program, Words words, Words variables), return START(false, own, words, all))
HOOK(int, execvpe, (Path program, Words words, Words variables), return START(true, own, words, all))
HOOK(int, fexecve, (int program, Words words, Words variables), return InLayer(variables, [&](Words all) { return real(program, words, all); }))
HOOK(int, execv, (Path program, Words words), return hook_execve(program, words, environ))
HOOK(int, execvp, (Path program, Words words), return hook_execvpe(program, words, environ))
HOOK(int, execl, (Path program, Path first, ...), LIST(false, false))
HOOK(int, execlp, (Path program, Path first, ...), LIST(true, false))
HOOK(int, execle, (Path program, Path first, ...), LIST(false, true))
HOOK(int, posix_spawn, (pid_t* pid, Path program, void* actions, void* how, Words words, Words variables), return START(false, pid, own, actions, how, words, all))
HOOK(int, posix_spawnp, (pid_t* pid, Path program, void* actions, void* how, Words words, Words variables), return START(true, pid, own, actions, how, words, all))
HOOK(int, posix_spawn_file_actions_addopen, (void* actions, int file, Path path, int flags, mode_t mode),
     const int result = Opening(AT_FDCWD, path, flags, false, [&](Path own, int with) { return real(actions, file, own, with, mode); });
     return result < 0 ? errno : result)
HOOK(int, posix_spawn_file_actions_addchdir_np, (void* actions, Path path), Node node; return real(actions, FindOwn(path, node) ? node.readable() : path))
HOOK(int, system, (Path command), RestoreVariables(); return real(command))
HOOK(FILE*, popen, (Path command, Path mode), RestoreVariables(); return real(command, mode))
// clang-format on

}  // namespace gpuwatch::layer
