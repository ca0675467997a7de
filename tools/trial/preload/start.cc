// Preloaded into every process of a simulated run. In a Python interpreter it starts
// tools/trial/inside, just before the user's own program.
//
// It uses an audit hook. A sitecustomize module would hide the user's own, and would be lost by
// `python -I` and by any script that sets PYTHONPATH.
#include <dlfcn.h>
#include <link.h>
#include <sys/types.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

#include "interpose/capture/package_path.h"
#include "tools/layer/shared.h"

// The build lists the files of tools/trial/inside.
#ifndef PROGRAM_FILES
#define PROGRAM_FILES "main"
#endif
asm(R"(
  .pushsection .rodata
kTrialBoot:
  .incbin "tools/trial/inside/boot.py"
  .byte 0
kTrialFiles:
  .irp name, )" PROGRAM_FILES R"(
  .asciz "\name"
  .incbin "tools/trial/inside/\name\().py"
  .byte 0
  .endr
kTrialEnd:
  .popsection
)");
extern "C" [[gnu::visibility("hidden")]] const char kTrialBoot[];
extern "C" [[gnu::visibility("hidden")]] const char kTrialFiles[];
extern "C" [[gnu::visibility("hidden")]] const char kTrialEnd[];

namespace gpuwatch::trial {
namespace {

template <typename Result, typename... Arguments>
Result Python(const char* function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, function))(arguments...);
}

void Boot() {
  constexpr int kFileInput = 257;  // Py_file_input
  Dl_info own = {};
  dladdr(kTrialBoot, &own);
  void* globals = Python<void*>("PyDict_New");
  const auto set = [&](const char* name, const char* bytes, ssize_t size) {
    Python<int>("PyDict_SetItemString", globals, name,
                Python<void*>("PyBytes_FromStringAndSize", bytes, size));
  };
  set("SOURCES", kTrialFiles, kTrialEnd - kTrialFiles);
  set("LIBRARY", own.dli_fname, static_cast<ssize_t>(strlen(own.dli_fname)));
  if (!Python<void*>("PyRun_StringFlags", kTrialBoot, kFileInput, globals, globals, nullptr)) {
    Python<void>("PyErr_Print");
  }
}

// Python's record of our hook. It begins with a pointer to the next.
constinit void* hook_entry = nullptr;

// Python has no call for this. A hook that stays slows the program, and under `python -X dev` its
// record is freed by another allocator than made it, which is fatal.
void RemoveHook() {
  void* runtime = dlsym(RTLD_DEFAULT, "_PyRuntime");
  Dl_info unused = {};
  ElfW(Sym)* symbol = nullptr;
  if (!dladdr1(runtime, &unused, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT)) return;
  const std::span words(static_cast<void**>(runtime), symbol->st_size / sizeof(void*));
  const auto head = std::ranges::find(words, hook_entry);
  if (head != words.end()) *head = *static_cast<void**>(hook_entry);
}

// Python raises one of these events when it has read its site files and is about to run a script,
// a module, a command or its standard input.
int OnAuditEvent(const char* event, void* /*arguments*/, void* /*unused*/) {
  constexpr char kRun[] = "cpython.run_";
  static constinit bool started = false;
  if (!started && strncmp(event, kRun, strlen(kRun)) == 0) {
    started = true;
    RemoveHook();
    Boot();
  }
  return 0;
}

void AddHook() {
  constexpr int kRawDomain = 0;
  struct Allocator {  // PyMemAllocatorEx
    void* context;
    void* (*allocate)(void* context, size_t size);
    void* others[3];
  } usual = {};
  Python<void>("PyMem_GetAllocator", kRawDomain, &usual);
  Allocator noting = usual;
  noting.allocate = [](void* /*context*/, size_t size) { return hook_entry = malloc(size); };
  Python<void>("PyMem_SetAllocator", kRawDomain, &noting);
  Python<int>("PySys_AddAuditHook", OnAuditEvent, nullptr);
  Python<void>("PyMem_SetAllocator", kRawDomain, &usual);
}

[[gnu::constructor]] void Start() {
  if (getenv(layer::kVariable) && dlsym(RTLD_DEFAULT, "PySys_AddAuditHook")) AddHook();
  // The program must not find the failure of our lookup.
  dlerror();
}

}  // namespace

// For inside/source.py.
extern "C" const char* gpuwatch_path_in_package(const char* path) {
  const std::string_view found = PathInPackage(path);
  return found.empty() ? "" : found.data();
}

}  // namespace gpuwatch::trial
