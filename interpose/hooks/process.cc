// Writes to the environment, and exits that run no handlers.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "interpose/capture/places.h"
#include "interpose/loader/next.h"
#include "interpose/tracker/devices.h"
#include "interpose/tracker/lifetime.h"
#include "interpose/tracker/settings.h"

namespace gpuwatch {
namespace {

// `text` is a name, or for putenv NAME=VALUE.
template <typename... Arguments>
int Write(const char* api, const void* caller, const char* text, Arguments... arguments) {
  const auto real = reinterpret_cast<int (*)(Arguments...)>(NextDefinition(api, nullptr));
  const std::string_view whole = text ? text : "";
  const auto name = UpTo(whole, whole.find('='));
  const bool matters = name == capture::kVisibleDevices || name == capture::kDeviceOrder ||
                       capture::IsLookAlike(name);
  if (!matters || !Call::MayRecord()) return real(arguments...);
  Call call(api, caller);
  // Before the write, in case it comes ahead of our constructor.
  GetSettings();
  const int result = call.Forward(real, arguments...);
  Text<40> variable;
  variable.Add("%.*s", static_cast<int>(name.size()), name.data());
  if (result == 0) RecordVariable(call, variable.c_str(), getenv(variable.c_str()));
  return result;
}

// It is looked up at load, since a signal handler must not take the loader's lock.
constinit void* next_exit = nullptr;
[[gnu::constructor]] void FindExit() { next_exit = NextDefinition("_exit", nullptr); }

}  // namespace

extern "C" [[gnu::visibility("default")]] int setenv(const char* name, const char* value,
                                                     int replace) noexcept {
  return Write("setenv", __builtin_return_address(0), name, name, value, replace);
}

extern "C" [[gnu::visibility("default")]] int unsetenv(const char* name) noexcept {
  return Write("unsetenv", __builtin_return_address(0), name, name);
}

extern "C" [[gnu::visibility("default")]] int putenv(char* string) noexcept {
  return Write("putenv", __builtin_return_address(0), string, string);
}

extern "C" [[gnu::visibility("default")]] void _exit(int status) {
  RecordImmediateExit(status);
  if (next_exit) reinterpret_cast<void (*)(int)>(next_exit)(status);
  for (;;) syscall(SYS_exit_group, status);
}

extern "C" [[gnu::visibility("default")]] void _Exit(int status) noexcept { _exit(status); }

}  // namespace gpuwatch
