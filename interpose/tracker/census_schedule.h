// Decides when to take a census of the Python objects that hold GPU memory.
//
// PyTorch tells us of a failure with its allocator locked and without the GIL, which is no time
// for a census. So the report waits until PyTorch raises the error in Python, a moment later. The
// same holds for an allocation, so a census that is asked for is taken by a thread of its own.
// JAX's failure is seen when its plugin has returned, with no lock held, so its census follows at
// once.
#pragma once

#include <pthread.h>

#include <atomic>

#include "interpose/base/hash_map.h"
#include "interpose/base/mutex.h"
#include "interpose/capture/store.h"
#include "interpose/ledger/ledgers.h"
#include "interpose/tracker/reporter.h"

namespace gpuwatch {

class CensusSchedule {
 public:
  CensusSchedule(capture::Store& store, const Ledgers& ledgers, Reporter& reporter)
      : store_(store), ledgers_(ledgers), reporter_(reporter) {}

  // Reports a failure, at once or after its census. `by_pytorch` is whether PyTorch is on its
  // stack.
  void Report(const capture::Failure& failure, bool by_pytorch);
  // PyTorch is about to raise some error in Python, on this thread.
  void OnRaise() {
    if (awaited_.load(std::memory_order_relaxed)) TakeAwaited();
  }
  // From now on no failure is a repeat of an earlier one, as when a notebook's cell is run again.
  void ForgetErrors();

  // Notices that another process has asked for a census. It never waits.
  void OnAllocation() {
    if (__atomic_load_n(&store_.header().asked, __ATOMIC_RELAXED)) [[unlikely]] {
      StartAside(/*for_spill=*/false);
    }
  }
  void StartForSpill() { StartAside(/*for_spill=*/true); }

  // These take one now, and the calling thread must hold the GIL. The second keeps it in the
  // capture, as one that was asked for.
  capture::CensusState TakeNow(const char* path) { return Take(path, pthread_self(), nullptr); }
  capture::CensusState Answer(pthread_t thread);

 private:
  enum class Plan { kReportNow, kAwait, kJoin };

  Plan PlanFor(const capture::Failure& failure, bool possible);
  void TakeAwaited();
  void StartAside(bool for_spill);
  void AnswerAside();
  capture::CensusState Take(const char* path, pthread_t thread, capture::State* at_answer);
  [[nodiscard]] Path Beside(const char* suffix) const;
  void Set(capture::CensusState state) { capture::Publish(store_.header().census, state); }
  void SetAnswer(capture::CensusState state) {
    if (!for_spill_) capture::Publish(store_.header().answer, state);
  }

  capture::Store& store_;
  const Ledgers& ledgers_;
  Reporter& reporter_;
  std::atomic<bool> answering_ = false;
  pthread_t allocating_thread_ = {};  // these two belong to whoever set `answering_`
  bool for_spill_ = false;
  std::atomic<bool> awaited_ = false;
  Mutex mutex_;
  bool taking_ GUARDED_BY(mutex_) = false;
  capture::Millis failed_at_ GUARDED_BY(mutex_) = 0;
  // The thread that will raise the error. With `any_thread_`, it is some thread that waits for it.
  pthread_t thread_ GUARDED_BY(mutex_) = {};
  bool any_thread_ GUARDED_BY(mutex_) = false;
  HashMap<uint64_t> errors_ GUARDED_BY(mutex_);  // by site
};

}  // namespace gpuwatch
