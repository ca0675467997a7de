#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>

#include "interpose/base/mutex.h"
#include "interpose/tracker/call.h"

namespace gpuwatch {

struct Recorder;

// What the driver has reserved for stream-ordered pools and for graphs. Freed memory stays there
// until a synchronisation or a trim, so it is asked for, not added up. Each reserve is one block.
class Pools {
 public:
  void Add(CUmemoryPool pool, Ordinal ordinal);
  void Remove(CUmemoryPool pool, Recorder& recorder);
  void ExpectGraphMemory() { graphs_ = any_ = true; }

  [[nodiscard]] bool any() const { return any_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool has_graph_memory() const { return graphs_.load(std::memory_order_relaxed); }
  void Refresh(const Call& call, Recorder& recorder);

 private:
  struct Reserve {
    CUmemoryPool pool;
    Ordinal ordinal;
    Bytes bytes;
  };
  static constexpr int kMostPools = 256;

  std::atomic<bool> any_ = false;
  std::atomic<bool> graphs_ = false;
  Mutex mutex_;
  int count_ GUARDED_BY(mutex_) = 0;
  Reserve reserves_[kMostPools] GUARDED_BY(mutex_) = {};
  Bytes graph_reserved_[capture::kMaxGpus] GUARDED_BY(mutex_) = {};
  Bytes graph_used_[capture::kMaxGpus] GUARDED_BY(mutex_) = {};
};

}  // namespace gpuwatch
