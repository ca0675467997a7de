// Calls PyTorch's allocator hook as fast as it can.
#include <dlfcn.h>

#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

namespace {

struct Device {
  int8_t type;
  int8_t index;
};

}  // namespace

// Allocates and frees a tensor `count` times, so makes twice that many events. A negative `gpu`
// stands for the CPU, whose tensors aren't recorded.
extern "C" void Tensors(int gpu, int64_t count) {
  static auto* const report = reinterpret_cast<void (*)(void*, int64_t, size_t, size_t, Device)>(
      dlsym(RTLD_DEFAULT, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"));
  for (int64_t i = 0; i < count; ++i) {
    for (const int64_t bytes : {512, -512}) {
      report(reinterpret_cast<void*>(512), bytes, 0, 0,
             {static_cast<int8_t>(gpu >= 0), static_cast<int8_t>(gpu)});
    }
  }
}

// Seconds for that many threads, a GPU each, to do so at once.
extern "C" double Threads(int threads, int64_t count, bool recorded) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> all;
  all.reserve(threads);
  for (int gpu = 0; gpu < threads; ++gpu) all.emplace_back(Tensors, recorded ? gpu : -1, count);
  for (std::thread& thread : all) thread.join();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
