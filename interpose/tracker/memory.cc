#include "interpose/tracker/memory.h"

#include <cstdlib>
#include <cstring>

#include "interpose/base/clock.h"
#include "interpose/stacks/clients.h"
#include "interpose/stacks/unwinder.h"
#include "interpose/tracker/devices.h"
#include "interpose/tracker/driver.h"
#include "interpose/tracker/library_pools.h"
#include "interpose/tracker/tensor_facts.h"

namespace gpuwatch {
namespace {

using capture::Client;
using capture::Failure;
using capture::Layer;
using capture::Outcome;

// A tensor ends PyTorch's retries, and any probe before it.
void SettleForTensor(Recorder& recorder, Ordinal ordinal) {
  recorder.failures.Settle(ordinal, Client::kPyTorch);
  recorder.failures.Settle(ordinal, Client::kConvolution);
}

}  // namespace

Failure DescribeFailure(const Call& call, Recorder& recorder, const FailedRequest& request) {
  const auto [origin, client] = recorder.Attribute(call);
  return {.origin = origin,
          .api = recorder.stacks.Intern(call.api()),
          .ordinal = request.ordinal,
          .request = request.request,
          .client = client,
          .driver_refused = true,
          // A size that wrapped round below zero is still "too much".
          .requested = request.bytes < 0 ? INT64_MAX : request.bytes,
          .driver_free = -1,
          .time = Now()};
}

Outcome OutcomeOf(const Failure& failure) {
  // With caching off, PyTorch has nothing to flush, and doesn't try again.
  const char* no_caching =
      failure.client == Client::kPyTorch ? getenv("PYTORCH_NO_CUDA_MEMORY_CACHING") : nullptr;
  const bool retries =
      Retries(failure.client, failure.request) && !(no_caching && strcmp(no_caching, "0") != 0);
  return retries ? Outcome::kRetrying : Outcome::kReachedProgram;
}

void SubmitFailure(const Call& call, Recorder& recorder, Failure failure, bool reports_giving_up) {
  if (failure.ordinal == driver::CurrentGpu()) {
    failure.driver_free = driver::FreeBytes().value_or(-1);
  }
  recorder.used_a_gpu = true;
  if (!recorder.failures.Add(failure, reports_giving_up)) return;
  // The census finds tensors on GPUs, which say nothing of why host memory can't be pinned.
  const bool by_pytorch =
      (failure.client == Client::kPyTorch && failure.request == capture::Request::kTensor) ||
      (failure.request != capture::Request::kPinned &&
       failure.request != capture::Request::kContext &&
       IsUnderPyTorch(NativeStack(call.caller(), /*unwind=*/true).addresses()));
  recorder.census.Report(failure, by_pytorch);
}

Ledger* LedgerFor(Recorder& recorder, Layer layer, Ordinal ordinal) {
  if (layer == Layer::kManaged || layer == Layer::kPinned) {
    return recorder.ledgers.Open(capture::kHostLedger);
  }
  return IsGpu(ordinal) ? recorder.ledgers.Open(IndexOf(ordinal)) : nullptr;
}

void RecordAllocation(const Call& call, Recorder& recorder, const Allocation& allocation) {
  if (call.runtime_call()) call.runtime_call()->driver_allocated = true;
  Ledger* ledger = LedgerFor(recorder, allocation.layer, allocation.ordinal);
  if (!ledger || allocation.address == 0 || allocation.bytes <= 0) return;
  auto [origin, client] = recorder.Attribute(call);
  if (allocation.layer == Layer::kManaged && ExpectsTensors(client)) NoteManagedPool(client);
  if (allocation.pooled && recorder.spills && client != Client::kProgram && client != Client::kNccl)
    spill::NoteUnserved(ExpectsTensors(client) ? client : Client::kDriverPool);
  // The library's own hook tells of what it cuts from the driver's pool.
  if (allocation.pooled && ExpectsTensors(client)) return;
  // With backend:cudaMallocAsync, each tensor comes straight from the driver's pool.
  const bool tensor = allocation.pooled && client == Client::kPyTorch;
  if (tensor) {
    origin.gradients = GradientsNow(call.caller());
    NextTensor::Forget();
  }
  ledger->Allocate({.origin = origin,
                    .api = recorder.stacks.Intern(call.api()),
                    .layer = tensor ? Layer::kTensor : allocation.layer,
                    .client = client,
                    .pooled = allocation.pooled,
                    .ordinal = allocation.ordinal},
                   allocation.address, allocation.bytes, allocation.context, Now());
  // With expandable segments, PyTorch's request may succeed in part and then fail.
  if (tensor) {
    SettleForTensor(recorder, allocation.ordinal);
  } else if (client != Client::kPyTorch || !ledger->has_tensors()) {
    recorder.failures.Settle(allocation.ordinal, client);
  }
  CustomPools::OnAllocation(client);
  if (IsGpu(allocation.ordinal)) RecordUse(call, recorder, allocation.ordinal);
  recorder.census.OnAllocation();
}

void RecordInCurrentContext(const Call& call, Recorder& recorder, Layer layer, uint64_t address,
                            Bytes bytes) {
  const Ordinal ordinal = driver::CurrentGpu();
  uint32_t context = 0;
  if (IsGpu(ordinal)) {
    context = recorder.contexts.IdOf(driver::CurrentContext(), ordinal);
    if (context == Contexts::PrimaryId(ordinal) && !recorder.contexts.has_primary(ordinal)) {
      FollowPrimaryContext(call, recorder, ordinal);
    }
  }
  RecordAllocation(call, recorder, {layer, ordinal, address, bytes, context});
}

PendingFree::PendingFree(uint64_t address) : address_(address) {
  Recorder* recorder = Recorder::IfStarted();
  if (!recorder || address == 0) return;
  const auto look_in = [&](Ledger& ledger) {
    if (!ledger_ && (tick_ = ledger.TickOf(address)) != 0) ledger_ = &ledger;
  };
  // The current GPU's first, so that threads on different GPUs seldom take the same lock.
  const Ordinal current = driver::CurrentGpu();
  if (Ledger* likely = IsGpu(current) ? recorder->ledgers.Find(IndexOf(current)) : nullptr) {
    look_in(*likely);
  }
  if (!ledger_) recorder->ledgers.ForEach(look_in);
}

void RecordFailure(const Call& call, Recorder& recorder, const FailedRequest& request) {
  if (call.runtime_call()) {
    call.runtime_call()->driver_failure = request;
    return;
  }
  // Loaded late, this may be the first that we see of the GPU.
  if (IsGpu(request.ordinal)) CheckGpuIsAllowed(call, recorder, request.ordinal);
  Failure failure = DescribeFailure(call, recorder, request);
  failure.outcome = OutcomeOf(failure);
  Ledger* ledger =
      IsGpu(request.ordinal) ? recorder.ledgers.Find(IndexOf(request.ordinal)) : nullptr;
  const bool reports_giving_up =
      failure.client == Client::kPyTorch && !request.pooled && ledger && ledger->has_tensors();
  // After these two PyTorch may try again, whatever was asked for and even with caching off.
  if (failure.client == Client::kPyTorch
          ? request.pooled
          : IsCustomAllocator(NativeStack(call.caller(), /*unwind=*/true).addresses())) {
    failure.client = Client::kPyTorch;
    failure.outcome = Outcome::kRetrying;
  }
  SubmitFailure(call, recorder, failure, reports_giving_up);
}

void RecordSizelessFailure(Call& call, capture::Request request) {
  if (call.driver_failure) {
    // The runtime's call says better what the memory was for, unless it got no context at all.
    if (call.driver_failure->request != capture::Request::kContext) {
      call.driver_failure->request = request;
    }
  } else if (Recorder* recorder = Recorder::Start(call)) {
    RecordFailure(call, *recorder, {request, driver::CurrentGpu(), 0});
  }
}

void RecordRecoveredFailure(const Call& call, Recorder& recorder, const FailedRequest& request) {
  Failure failure = DescribeFailure(call, recorder, request);
  failure.outcome = Outcome::kRecovered;
  (void)recorder.failures.Add(failure, /*reports_giving_up=*/false);
}

void RecordTensor(const Call& call, Ordinal ordinal, uint64_t address, Bytes bytes, Bytes allocated,
                  Bytes reserved) {
  Recorder* recorder = Recorder::Start(call);
  Ledger* ledger = recorder ? LedgerFor(*recorder, Layer::kTensor, ordinal) : nullptr;
  if (!ledger) return;
  const capture::Millis now = Now();
  SiteKey key = {
      .origin = recorder->callers.OriginOf(recorder->stacks.InternPython(), now, address),
      .layer = Layer::kTensor,
      .client = Client::kPyTorch,
      .ordinal = ordinal};
  key.origin.gradients = GradientsNow(call.caller());
  NextTensor::Forget();
  if (recorder->native_tensors || (key.origin.python == 0 && key.origin.caller == 0)) {
    const NativeStack stack(call.caller(), /*unwind=*/true);
    key.origin.native = recorder->stacks.InternNative(stack.addresses(), key.origin.python != 0).id;
  }
  if (recorder->custom_pools.Place(*recorder, *ledger, ordinal, address, bytes, reserved)) {
    const uint32_t site = ledger->AllocateTensor(key, address, bytes, now);
    if (recorder->spills) [[unlikely]] {
      spill::OnTensor(ordinal, {address, bytes, site, allocated});
    }
  }
  SettleForTensor(*recorder, ordinal);
  RecordUse(call, *recorder, ordinal);
  recorder->census.OnAllocation();
}

void RecordTensorFree(Ordinal ordinal, uint64_t address) {
  Recorder* recorder = Recorder::IfStarted();
  Ledger* ledger = recorder && IsGpu(ordinal) ? recorder->ledgers.Find(IndexOf(ordinal)) : nullptr;
  if (!ledger) return;
  recorder->custom_pools.OnTensorFreed(address);
  ledger->FreeTensor(address, Now());
  recorder->callers.OnTensorFreed(address);
}

void RecordTensorFailure(const Call& call, Ordinal ordinal, Bytes bytes) {
  // Starting the recorder loads the unwinder.
  if (!Recorder::Start(call)) return;
  spill::OnTensorFailure();
  const NativeStack stack(call.caller(), /*unwind=*/true);
  const bool probe = IsWorkspaceProbe(stack.addresses());
  const Text<256> tensor = probe ? Text<256>() : NextTensor::Describe(stack.addresses());
  RecordPoolFailure(call, {probe ? Client::kConvolution : Client::kPyTorch, ordinal, bytes,
                           tensor.view(), GradientsNow(call.caller())});
}

void RecordPooledTensorFailure(const Call& call, Ordinal ordinal, Bytes roughly) {
  Recorder* recorder = IsGpu(ordinal) ? Recorder::Start(call) : nullptr;
  if (!recorder) return;
  RecordTensorFailure(call, ordinal,
                      recorder->failures.RefusedTo(Client::kPyTorch, ordinal).value_or(roughly));
}

}  // namespace gpuwatch
