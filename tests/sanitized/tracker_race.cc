// Drives the tracker from several threads, for ThreadSanitizer, past the hooks and with no driver.
#include <atomic>
#include <thread>
#include <vector>

#include "interpose/tracker/devices.h"
#include "interpose/tracker/memory.h"

namespace gpuwatch {
namespace {

[[gnu::noinline]] void Nested(int depth, Ordinal ordinal, uint64_t address) {
  if (depth > 0) Nested(depth - 1, ordinal, address);
  if (depth == 0) RecordTensor(Call("test", nullptr), ordinal, address, 512, 0, 0);
  asm volatile("");
}

constexpr int kThreads = 4;
std::atomic<int> ready = 0;

void Work(int thread) {
  // So that they race for whatever is set up at its first use.
  for (++ready; ready < kThreads;) std::this_thread::yield();
  const Ordinal ordinal{thread % 2};
  for (uint64_t i = 1; i <= 3000; ++i) {
    const uint64_t address = (static_cast<uint64_t>(thread) << 32) + (i << 9);
    Nested(static_cast<int>(i % 20), ordinal, address);
    if (i % 3 != 0) RecordTensorFree(ordinal, address);
    if (i % 50 != 0) continue;
    const Call call("test", nullptr);
    Recorder& recorder = *Recorder::Start(call);
    RecordAllocation(call, recorder, {capture::Layer::kDevice, ordinal, address, 4096, 0});
    PendingFree(address).Commit();
    const uint64_t piece = recorder.virtual_memory.Create(
        address, *LedgerFor(recorder, capture::Layer::kDevice, ordinal));
    recorder.virtual_memory.Release(address, piece);
    RecordVariable(call, "CUDA_VISIBLE_DEVICES", "0");
    if (i % 1000 == 0) RecordTensorFailure(call, ordinal, 1 << 30);
  }
}

}  // namespace
}  // namespace gpuwatch

int main() {
  std::vector<std::thread> threads;
  threads.reserve(gpuwatch::kThreads);
  for (int i = 0; i < gpuwatch::kThreads; ++i) threads.emplace_back(gpuwatch::Work, i);
  for (std::thread& thread : threads) thread.join();
}
