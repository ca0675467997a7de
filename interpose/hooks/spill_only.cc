// cuda.h would rename some of the symbols, so it isn't included.
#include "interpose/hooks/spill_only.h"

#include <algorithm>
#include <string_view>

#include "interpose/base/processor.h"
#include "interpose/loader/next.h"
#include "interpose/spill/spill.h"

namespace gpuwatch {
namespace {

// CUDA_ERROR_NO_DEVICE.
int NoDriver() { return 100; }

[[gnu::noinline]] void* Route(const char* symbol, const void* caller) {
  void* real = NextDefinition(symbol, caller);
  if (!real) return reinterpret_cast<void*>(NoDriver);
  return spill::enabled ? spill::Substitute(symbol, real) : real;
}

}  // namespace

bool IsSpillOnlyHook(const char* symbol) {
#define NAME(symbol) #symbol,
  static constexpr std::string_view kNames[] = {GPUWATCH_SPILL_ONLY_HOOKS(NAME)};
  return symbol[0] == 'c' && symbol[1] == 'u' && std::ranges::count(kNames, symbol) > 0;
}

#define EXPORT_HOOK(symbol)                                                            \
  extern "C" [[gnu::used]] void* gpuwatch_route_##symbol(void**, const void* caller) { \
    return Route(#symbol, caller);                                                     \
  }                                                                                    \
  GPUWATCH_EXPORT_ROUTED(symbol, gpuwatch_route_##symbol);
GPUWATCH_SPILL_ONLY_HOOKS(EXPORT_HOOK)

}  // namespace gpuwatch
