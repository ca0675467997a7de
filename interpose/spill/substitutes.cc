// Which of the driver's functions spilling stands in for. Each one that the program has found gets
// an entry point of its own, which passes the arguments on as plain words.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <string_view>
#include <utility>

#include "interpose/base/text.h"
#include "interpose/loader/module.h"
#include "interpose/spill/gate.h"
#include "interpose/spill/memory_calls.h"
#include "interpose/spill/mentions.h"
#include "interpose/spill/sharing_calls.h"
#include "interpose/spill/spill.h"

namespace gpuwatch::spill {
namespace {

// None of these functions takes a float, or more words than this, and spare words are harmless.
using Word = uintptr_t;
struct StackWords {
  Word words[6];
};
using Function = CUresult (*)(Word, Word, Word, Word, Word, Word, StackWords);

struct Arguments {
  template <typename T>
  [[nodiscard]] T Get(size_t index) const {
    T value;
    memcpy(static_cast<void*>(&value), index < 6 ? &words[index] : &more.words[index - 6],
           sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }
  [[nodiscard]] CUresult To(Function real) const {
    return real(words[0], words[1], words[2], words[3], words[4], words[5], more);
  }

  Word words[6];
  StackWords more;
};
using Handler = CUresult (*)(Function real, const Arguments& arguments);

template <typename Real, typename... Parameters, size_t... kIndices>
CUresult Unpack(CUresult (*handler)(Real, Parameters...), Function real, const Arguments& arguments,
                std::index_sequence<kIndices...>) {
  return handler(reinterpret_cast<Real>(reinterpret_cast<void*>(real)),
                 arguments.Get<Parameters>(kIndices)...);
}

template <typename... Parameters>
constexpr size_t CountOf(CUresult (*)(Parameters...)) {
  return sizeof...(Parameters);
}

template <auto kHandler>
CUresult Typed(Function real, const Arguments& arguments) {
  return Unpack(kHandler, real, arguments, std::make_index_sequence<CountOf(kHandler) - 1>());
}

CUresult Gated(Function real, const Arguments& arguments) {
  const Passage passage;
  return arguments.To(real);
}

// The kernel's arguments are at these places among the launch's. 0 is for none.
template <size_t kKernel, size_t kParameters, size_t kExtra>
CUresult Launch(Function real, const Arguments& arguments) {
  const CUresult result = Gated(real, arguments);
  if (result == CUDA_SUCCESS) {
    NoteLaunch(arguments.Get<CUfunction>(kKernel), arguments.Get<void**>(kParameters),
               kExtra ? arguments.Get<void**>(kExtra) : nullptr);
  }
  return result;
}

CUresult BeginCapture(Function real, const Arguments& arguments) {
  const Passage passage;
  CountCaptures(1);
  const CUresult result = arguments.To(real);
  if (result != CUDA_SUCCESS) CountCaptures(-1);
  return result;
}

CUresult EndCapture(Function real, const Arguments& arguments) {
  const auto stream = arguments.Get<CUstream>(0);
  const auto is_capturing = [&] {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    // No capture can be on the legacy stream, so null is the thread's own.
    DRIVER(cuStreamIsCapturing, stream ? stream : CU_STREAM_PER_THREAD, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  };
  const bool was_capturing = is_capturing();
  const CUresult result = arguments.To(real);
  if (was_capturing && !is_capturing() && IsCapturing()) CountCaptures(-1);
  return result;
}

// Where a call's forms have the address in different places, each is tried.
template <size_t... kAddresses>
CUresult Registers(Function real, const Arguments& arguments) {
  (FixMemoryAt(arguments.Get<Address>(kAddresses)), ...);
  return Gated(real, arguments);
}

// A standstill waits only for primary contexts.
CUresult MakesContext(Function real, const Arguments& arguments) {
  const Passage passage;
  NeverMove();
  return arguments.To(real);
}

struct Rule {
  std::string_view name;  // one that ends in * is the start of a name
  Handler handler;
};
constexpr Rule kRules[] = {
    {"cuMemAlloc", Typed<Allocate>},
    {"cuMemAllocPitch", Typed<AllocatePitched>},
    {"cuMemFree", Typed<Free>},
    {"cuMemFreeAsync", Typed<Free>},
    {"cuMemCreate", Typed<Create>},
    {"cuMemMap", Typed<Map>},
    {"cuMemSetAccess", Typed<SetAccess>},
    {"cuMemUnmap", Typed<Unmap>},
    {"cuMemRelease", Typed<Release>},
    {"cuMemGetAddressRange", Typed<GetAddressRange>},
    {"cuPointerGetAttribute", Typed<GetAttribute>},
    {"cuPointerGetAttributes", Typed<GetAttributes>},
    {"cuCtxEnablePeerAccess", Typed<EnablePeerAccess>},
    {"cuIpcGetMemHandle", Typed<GetIpcHandle>},
    {"cuMemExportToShareableHandle", Typed<Export>},
    {"cuMemRetainAllocationHandle", Registers<1>},
    {"cuMemGetHandleForAddressRange", Registers<1>},
    {"cuPointerSetAttribute", Registers<2>},
    {"cuMulticastBindAddr", Registers<2, 3>},
    {"cuCtxCreate", MakesContext},
    {"cuGreenCtxCreate", MakesContext},
    {"cuStreamBeginCapture*", BeginCapture},
    {"cuStreamEndCapture", EndCapture},
    {"cuLaunchKernel", Launch<0, 9, 10>},
    {"cuLaunchKernelEx", Launch<1, 2, 3>},
    {"cuLaunchCooperativeKernel", Launch<0, 9, 0>},
    {"cuLaunch*", Gated},
    {"cuMemcpy*", Gated},
    {"cuMemset*", Gated},
    {"cuMemBatch*", Gated},
    {"cuGraphLaunch", Gated},
    {"cuGraphInstantiate*", Gated},
    {"cuStreamWriteValue*", Gated},
    {"cuStreamWaitValue*", Gated},
    {"cuStreamBatchMemOp", Gated},
    {"cuTensorMap*", Gated},
};

// Several times as many as NVIDIA's driver has, since each may also have a per-thread twin.
constexpr size_t kMostEntries = 384;
struct Entry {
  std::atomic<void*> real;
  std::atomic<Handler> handler;
};
constinit Entry entries[kMostEntries] = {};

template <size_t kIndex>
CUresult Enter(Word a, Word b, Word c, Word d, Word e, Word f, StackWords more) {
  const Entry& entry = entries[kIndex];
  return entry.handler.load()(reinterpret_cast<Function>(entry.real.load()),
                              {{a, b, c, d, e, f}, more});
}

template <size_t... kIndices>
constexpr std::array<Function, kMostEntries> EntryPoints(std::index_sequence<kIndices...>) {
  return {&Enter<kIndices>...};
}
constexpr auto kEntryPoints = EntryPoints(std::make_index_sequence<kMostEntries>());

Handler HandlerOf(std::string_view name) {
  name = UpTo(name, name.find('_'));
  for (const auto& [pattern, handler] : kRules) {
    const bool is_start = pattern.ends_with('*');
    if (is_start ? name.starts_with(UpTo(pattern, pattern.size() - 1)) : name == pattern)
      return handler;
  }
  return nullptr;
}

}  // namespace

bool IsSubstitute(const void* function) {
  return std::ranges::count(kEntryPoints, reinterpret_cast<Function>(const_cast<void*>(function))) >
         0;
}

void* Substitute(const char* name, void* real) {
  size_t index = 0;
  for (; index < kMostEntries && entries[index].handler; ++index) {
    if (entries[index].real == real) return reinterpret_cast<void*>(kEntryPoints[index]);
  }
  const Handler handler = real ? HandlerOf(name) : nullptr;
  if (const auto module = handler ? ModuleAt(real) : std::nullopt;
      !handler || (module && module->IsOurs())) {
    return real;
  }
  for (; index < kMostEntries; ++index) {
    void* held = nullptr;
    if (!entries[index].real.compare_exchange_strong(held, real) && held != real) continue;
    entries[index].handler = handler;
    return reinterpret_cast<void*>(kEntryPoints[index]);
  }
  NeverMove();
  return real;
}

}  // namespace gpuwatch::spill
