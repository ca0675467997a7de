#include "interpose/spill/mentions.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "interpose/spill/gate.h"

namespace gpuwatch::spill {
namespace {

// By page, for 256 GiB of addresses. Pages that share an entry both look as used as either.
constexpr size_t kEntries = 1 << 17;
constinit std::atomic<Epoch> mentioned[kEntries] = {};
constinit std::atomic<Epoch> epoch = 1;
constinit std::atomic<int> watchers = 0;

std::atomic<Epoch>& EntryOf(Address address) { return mentioned[address / kPage % kEntries]; }

void Scan(const void* argument, size_t size, Epoch now) {
  for (size_t at = 0; argument && at + sizeof(Address) <= size; at += sizeof(Address)) {
    Address word = 0;
    memcpy(&word, static_cast<const char*>(argument) + at, sizeof(word));
    if (word >> 32 == 0 || word >> 48 != 0) continue;
    std::atomic<Epoch>& entry = EntryOf(word);
    if (entry.load(std::memory_order_relaxed) < now) entry.store(now, std::memory_order_relaxed);
  }
}

// A launch takes either kind of handle, and each has a question of its own.
template <typename Ask>
bool ScanParameters(void** parameters, Epoch now, Ask ask) {
  size_t index = 0;
  for (size_t offset = 0, size = 0; ask(index, &offset, &size) == CUDA_SUCCESS; ++index) {
    Scan(parameters[index], size, now);
  }
  return index > 0;
}

}  // namespace

Epoch EpochNow() { return IsCapturing() ? kAlways : epoch.load(); }
Epoch NextEpoch() { return ++epoch; }
void WatchLaunches(int change) { watchers += change; }

void NoteLaunch(CUfunction function, void** parameters, void** extra) {
  if (!function || (watchers == 0 && !IsCapturing())) return;
  const Epoch now = EpochNow();
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<size_t*>(extra[1]);
  }
  if (size) Scan(buffer, *size, now);
  const auto of_function = [&](auto... rest) {
    return DRIVER(cuFuncGetParamInfo, function, rest...);
  };
  const auto of_kernel = [&](auto... rest) {
    return DRIVER(cuKernelGetParamInfo, reinterpret_cast<CUkernel>(function), rest...);
  };
  if (parameters && !ScanParameters(parameters, now, of_function))
    ScanParameters(parameters, now, of_kernel);
}

Epoch LastMention(Address start, Bytes bytes) {
  Epoch last = 0;
  for (Address page = PageOf(start); page < start + bytes; page += kPage) {
    last = std::max(last, EntryOf(page).load(std::memory_order_relaxed));
  }
  return last;
}

}  // namespace gpuwatch::spill
