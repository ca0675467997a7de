#include "interpose/stacks/unwinder.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdint>

#include "interpose/base/processor.h"
#include "interpose/capture/layout.h"
#include "interpose/loader/fork_gate.h"
#include "interpose/loader/next.h"
#include "interpose/stacks/checked_memory.h"

namespace gpuwatch {
namespace {

// The start of libunwind's unw_accessors_t.
struct Accessors {
  void* find_proc_info;
  void* put_unwind_info;
  void* get_dyn_info_list_addr;
  std::atomic<decltype(&AccessMemory)> access_mem;
};

constinit std::atomic<bool> tried = false;
constinit pthread_once_t prepared = PTHREAD_ONCE_INIT;
constinit std::atomic<Accessors* (*)(void*)> get_accessors = nullptr;
constinit std::atomic<int (*)(void**, int)> backtrace = nullptr;
constinit std::atomic<void (*)(void*, uintptr_t, uintptr_t)> flush_cache = nullptr;
constinit std::atomic<void**> address_space = nullptr;
constinit std::atomic<uint64_t> flushed_epoch = 0;

}  // namespace

bool LoadUnwinder() {
  if (!tried) {
    if (void* library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) {
      const auto find = [&]<typename T>(std::atomic<T>& target, const char* name) {
        target = reinterpret_cast<T>(NextDlsym(library, name));
      };
      find(flush_cache, GPUWATCH_UNWIND_FLUSH_CACHE);
      find(address_space, GPUWATCH_UNWIND_ADDRESS_SPACE);
      find(get_accessors, GPUWATCH_UNWIND_GET_ACCESSORS);
      if (flush_cache && address_space && get_accessors) find(backtrace, "unw_backtrace");
    }
    dlerror();
    tried = true;
  }
  return backtrace != nullptr;
}

NativeStack::NativeStack(const void* caller, bool unwind) {
  const auto trace = unwind ? backtrace.load() : nullptr;
  int count = 0;
  void** addresses = usual_;
  if (trace) {
    const NoFork no_fork;
    // Not at loading: this starts libunwind, which opens its pipe all the same.
    pthread_once(&prepared,
                 [] { get_accessors.load()(*address_space)->access_mem = AccessMemory; });
    if (const uint64_t epoch = UnloadEpoch(); flushed_epoch != epoch) {
      flush_cache.load()(*address_space, 0, 0);
      flushed_epoch = epoch;
    }
    count = trace(usual_, std::size(usual_));
    if (count == std::ssize(usual_) && deep_.emplace(capture::kMaxFrames + 1).get()) {
      addresses = deep_->get();
      count = trace(addresses, capture::kMaxFrames + 1);
    }
  }
  if (count <= 0) {
    usual_[0] = const_cast<void*>(caller);
    count = caller ? 1 : 0;
  }
  addresses_ = {addresses, static_cast<size_t>(count)};
}

}  // namespace gpuwatch
