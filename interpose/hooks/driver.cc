// The driver's wrappers, for all three routes.
#include "interpose/hooks/driver.h"

#include <cudaTypedefs.h>

#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "interpose/base/processor.h"
#include "interpose/hooks/array_handlers.h"
#include "interpose/hooks/device_handlers.h"
#include "interpose/hooks/memory_handlers.h"
#include "interpose/hooks/pool_handlers.h"
#include "interpose/hooks/spill_only.h"
#include "interpose/hooks/table.h"
#include "interpose/hooks/virtual_memory_handlers.h"
#include "interpose/loader/module.h"
#include "interpose/loader/next.h"

// cuda.h points these names at their newest versions.
#undef cuGetProcAddress
#undef cuCtxCreate
#undef cuCtxDestroy
#undef cuCtxPushCurrent
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
#undef cuGraphAddNode
#undef cuGraphInstantiate
#undef cuIpcOpenMemHandle
#undef cuMemHostRegister

namespace gpuwatch {
namespace {

// The newest ABIs that the table knows.
constexpr int kKnownVersion = 13000;

// cudaTypedefs.h keeps the first two forms of cuGraphInstantiate to itself.
using InstantiateWithLog = CUresult (*)(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t);

struct Row {
  const char* symbol;
  const char* name;
  int since;
  void* (*wrap)(void* real);
};
const Row* RowFor(const char* name, int version, bool per_thread);

void* Spilling(const char* name, void* real) {
  return spill::enabled ? spill::Substitute(name, real) : real;
}

template <typename Function, typename... Status>
CUresult GetProcAddress(Real<Function> real, const char* name, void** function, int version,
                        cuuint64_t flags, Status... status) {
  const CUresult result = real(name, function, version, flags, status...);
  if (result != CUDA_SUCCESS || !name || !function || !*function) return result;
  const Row* row = RowFor(name, version, flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  // The ABIs before 3.2 have 32-bit sizes.
  constexpr int kFirstWithWideSizes = 3020;
  if (!row && version >= kFirstWithWideSizes) *function = Spilling(name, *function);
  if (!row) return result;
  // A newer version may have a newer ABI. It doesn't if it resolves to the same function.
  void* known = *function;
  if (version > kKnownVersion) real.function(name, &known, kKnownVersion, flags, Status{}...);
  if (known == *function) *function = row->wrap(Spilling(name, known));
  return result;
}

template <typename Hook, typename Function>
class Wrapper;

template <typename Hook, typename... Arguments>
class Wrapper<Hook, CUresult (*)(Arguments...)> {
 public:
  static CUresult Exported(Arguments... arguments) {
    const void* caller = __builtin_return_address(0);
    static constinit NextFunction next;
    void* real = next.For(Hook::kSymbol, caller);
    return real ? Enter(Spilling(Hook::kName, real), caller, arguments...) : CUDA_ERROR_NO_DEVICE;
  }

  // A lookup's result must lead to just the function that was found. That need not be the export,
  // nor be the same for two lookups, so each distinct one gets a wrapper of its own.
  static void* Wrap(void* real) {
    constexpr std::array kWrappers = {&Found<0>, &Found<1>, &Found<2>, &Found<3>};
    if (const auto module = ModuleAt(real);
        module && module->IsOurs() && !spill::IsSubstitute(real))
      return real;
    for (size_t i = 0; i < kWrappers.size(); ++i) {
      void* held = found_[i];
      const bool unloaded = held && held != real && UnloadEpoch() != 0 && !ModuleAt(held);
      if (!held || unloaded) found_[i].compare_exchange_strong(held, real);
      if (found_[i] == real) return reinterpret_cast<void*>(kWrappers[i]);
    }
    return real;
  }

 private:
  template <size_t kIndex>
  static CUresult Found(Arguments... arguments) {
    return Enter(found_[kIndex], __builtin_return_address(0), arguments...);
  }

  [[gnu::noinline]] static CUresult Enter(void* real, const void* caller, Arguments... arguments) {
    const auto function = reinterpret_cast<CUresult (*)(Arguments...)>(real);
    if (!Call::MayRecord() && !Hook::kResolves) return function(arguments...);
    Call call(Hook::kName, caller);
    return Hook::Handle(Real<decltype(+function)>{call, function}, arguments...);
  }

  static inline constinit std::atomic<void*> found_[4] = {};
};

using namespace handlers;  // NOLINT(google-build-namespaces): the table names them bare

#define DEFINE_HOOK(symbol, name, since, Function, handler)                         \
  struct Hook_##symbol {                                                            \
    static constexpr const char* kSymbol = #symbol;                                 \
    static constexpr const char* kName = name;                                      \
    static constexpr bool kResolves = std::string_view(name) == "cuGetProcAddress"; \
    static CUresult Handle(auto... arguments) { return handler(arguments...); }     \
  };
GPUWATCH_DRIVER_HOOKS(DEFINE_HOOK)

#define DEFINE_ROW(symbol, name, since, Function, handler) \
  {#symbol, name, since, &Wrapper<Hook_##symbol, Function>::Wrap},
constexpr Row kRows[] = {GPUWATCH_DRIVER_HOOKS(DEFINE_ROW)};

// A per-thread twin follows its plain row, and is chosen only when asked for.
const Row* RowFor(const char* name, int version, bool per_thread) {
  const Row* newest = nullptr;
  for (const Row& row : kRows) {
    if (row.since <= version && (!newest || row.since >= newest->since) &&
        strcmp(row.name, name) == 0 &&
        (per_thread || !std::string_view(row.symbol).ends_with("_ptsz"))) {
      newest = &row;
    }
  }
  return newest;
}

const Row* RowOf(const char* symbol) {
  if (symbol[0] != 'c' || symbol[1] != 'u') return nullptr;
  for (const Row& row : kRows) {
    if (strcmp(row.symbol, symbol) == 0) return &row;
  }
  return nullptr;
}

}  // namespace

bool IsDriverHook(const char* symbol) { return RowOf(symbol) || IsSpillOnlyHook(symbol); }

void* WrapExport(const char* symbol, void* real) {
  const Row* row = RowOf(symbol);
  return row ? row->wrap(Spilling(symbol, real)) : Spilling(symbol, real);
}

#define EXPORT_HOOK(symbol, name, since, Function, handler)             \
  extern "C" [[gnu::used]] constinit const Function gpuwatch_##symbol = \
      &Wrapper<Hook_##symbol, Function>::Exported;                      \
  GPUWATCH_EXPORT_JUMP(symbol, gpuwatch_##symbol);
GPUWATCH_DRIVER_HOOKS(EXPORT_HOOK)

}  // namespace gpuwatch
