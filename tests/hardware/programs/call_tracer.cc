// A preload that prints "call NAME VERSION RESULT" for every driver function that is obtained from
// cuGetProcAddress, each time that it returns.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "interpose/base/processor.h"

namespace {

// Calls are passed on without their prototypes. Spare words are harmless, and no driver function
// takes more than these. The few that take a float, for textures, are not supported.
using Word = uintptr_t;
struct StackWords {
  Word words[12];
};
using Function = int (*)(Word, Word, Word, Word, Word, Word, StackWords);

struct Entry {
  const char* name;
  int version;
  void* real;
};

// NVIDIA's runtime asks for about 440.
constexpr size_t kMostEntries = 1024;
constexpr const char* kResolver = "cuGetProcAddress";
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
Entry entries[kMostEntries];
size_t entry_count = 0;

void* Trace(const char* name, int version, void* real);

[[gnu::noinline]] int Call(const Entry& entry, const std::array<Word, 6>& arguments,
                           const StackWords& rest) {
  const auto [a, b, c, d, e, f] = arguments;
  const int result = reinterpret_cast<Function>(entry.real)(a, b, c, d, e, f, rest);
  if (strcmp(entry.name, kResolver) == 0) {
    auto* found = reinterpret_cast<void**>(b);
    if (result == 0 && found && *found) {
      *found = Trace(reinterpret_cast<const char*>(a), static_cast<int>(c), *found);
    }
  } else {
    dprintf(STDOUT_FILENO, "call %s %d %d\n", entry.name, entry.version, result);
  }
  return result;
}

template <size_t kIndex>
int Thunk(Word a, Word b, Word c, Word d, Word e, Word f, StackWords rest) {
  return Call(entries[kIndex], {a, b, c, d, e, f}, rest);
}

template <size_t... kIndices>
constexpr std::array<Function, kMostEntries> Thunks(std::index_sequence<kIndices...>) {
  return {&Thunk<kIndices>...};
}

void* Trace(const char* name, int version, void* real) {
  static constexpr auto kThunks = Thunks(std::make_index_sequence<kMostEntries>());
  pthread_mutex_lock(&mutex);
  size_t i = 0;
  while (i < entry_count && (entries[i].real != real || strcmp(entries[i].name, name) != 0)) ++i;
  if (i == kMostEntries) {
    fputs("call_tracer: too many functions\n", stderr);
    abort();
  }
  if (i == entry_count) entries[entry_count++] = {strdup(name), version, real};
  pthread_mutex_unlock(&mutex);
  return reinterpret_cast<void*>(kThunks[i]);
}

void* RealDlsym() { return dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"); }

void* FindResolver(void* handle, const char* symbol) {
  void* real = reinterpret_cast<decltype(&dlsym)>(RealDlsym())(handle, symbol);
  return real ? Trace(kResolver, 0, real) : nullptr;
}

}  // namespace

extern "C" [[gnu::used, gnu::visibility("hidden")]] void* RouteDlsym(void** arguments) {
  const auto* symbol = static_cast<const char*>(arguments[1]);
  const bool resolver = strncmp(symbol, kResolver, strlen(kResolver)) == 0;
  return resolver ? reinterpret_cast<void*>(FindResolver) : RealDlsym();
}
GPUWATCH_EXPORT_ROUTED(dlsym, RouteDlsym);
