// Records allocations, frees and failures, from whichever layer saw them.
#pragma once

#include <cstdint>

#include "interpose/tracker/call.h"
#include "interpose/tracker/recorder.h"

namespace gpuwatch {

struct Allocation {
  capture::Layer layer;
  Ordinal ordinal;
  uint64_t address;
  Bytes bytes;
  uint32_t context;  // whose end frees it, or 0
  bool pooled = false;
};

// Null after a fault, or for device memory on a GPU that we don't know.
Ledger* LedgerFor(Recorder& recorder, capture::Layer layer, Ordinal ordinal);

void RecordAllocation(const Call& call, Recorder& recorder, const Allocation& allocation);
// For memory that belongs to the thread's current context.
void RecordInCurrentContext(const Call& call, Recorder& recorder, capture::Layer layer,
                            uint64_t address, Bytes bytes);

// Make one before the real free, and commit it if that succeeds.
class PendingFree {
 public:
  explicit PendingFree(uint64_t address);
  void Commit() const {
    if (ledger_) ledger_->Free(address_, tick_);
  }

 private:
  Ledger* ledger_ = nullptr;
  uint64_t address_;
  uint64_t tick_ = 0;
};

// Under a runtime call this waits for that call's result, since the runtime may try again.
void RecordFailure(const Call& call, Recorder& recorder, const FailedRequest& request);
// For a request on the current GPU that names no size.
void RecordSizelessFailure(Call& call, capture::Request request);
void RecordRecoveredFailure(const Call& call, Recorder& recorder, const FailedRequest& request);

// The steps of recording a failure, for library_pools.cc.
capture::Failure DescribeFailure(const Call& call, Recorder& recorder,
                                 const FailedRequest& request);
capture::Outcome OutcomeOf(const capture::Failure& failure);
// `reports_giving_up` is for a client that is sure to say so itself if it gives up.
void SubmitFailure(const Call& call, Recorder& recorder, capture::Failure failure,
                   bool reports_giving_up = false);

// The last two are the totals of PyTorch's tensors and of its segments on that GPU.
void RecordTensor(const Call& call, Ordinal ordinal, uint64_t address, Bytes bytes, Bytes allocated,
                  Bytes reserved);
void RecordTensorFree(Ordinal ordinal, uint64_t address);
void RecordTensorFailure(const Call& call, Ordinal ordinal, Bytes bytes);
// The same for backend:cudaMallocAsync, whose message gives the size to two decimals.
void RecordPooledTensorFailure(const Call& call, Ordinal ordinal, Bytes roughly);

constexpr capture::Request RequestFor(capture::Layer layer) {
  return static_cast<capture::Request>(layer);
}
static_assert(RequestFor(capture::Layer::kPinned) == capture::Request::kPinned);

}  // namespace gpuwatch
