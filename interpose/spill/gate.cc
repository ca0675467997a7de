#include "interpose/spill/gate.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

#include "interpose/base/clock.h"
#include "interpose/base/say.h"
#include "interpose/spill/driver_call.h"
#include "interpose/tracker/driver.h"

namespace gpuwatch::spill {
namespace {

// A kernel may be waiting for work that the closed gate holds back, as a receive waits for a send.
// So a standstill is given up after this long, and after a few such, for good.
constexpr int64_t kPatienceMillis = 10'000;
constexpr int kMostGivenUp = 3;

constinit std::atomic<bool> closed = false;
constinit std::atomic<int> passing = 0;
constinit thread_local int depth = 0;
constinit std::atomic<int> captures = 0;
constinit std::atomic<int> waiting_for_work = 0;
constinit std::atomic<int> given_up = 0;

// Not libc's nanosleep, which is a cancellation point.
void Nap() {
  constexpr timespec kNap = {0, 20'000};
  syscall(SYS_nanosleep, &kNap, nullptr);
}

// Unlike cuCtxSynchronize, this can give up.
bool Drain(int device, int64_t deadline) {
  const InPrimaryContext in(device);
  if (!in.context()) return true;
  CUevent event = nullptr;
  if (DRIVER(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return false;
  CUresult result = DRIVER(cuCtxRecordEvent, in.context(), event);
  if (result == CUDA_SUCCESS) {
    while ((result = DRIVER(cuEventQuery, event)) == CUDA_ERROR_NOT_READY && Now() < deadline)
      Nap();
  }
  DRIVER(cuEventDestroy, event);
  return result == CUDA_SUCCESS;
}

}  // namespace

Passage::Passage() {
  if (depth++ > 0) return;
  for (++passing; closed; ++passing) {
    --passing;
    while (closed) Nap();
  }
}

Passage::~Passage() {
  if (--depth == 0) --passing;
}

Standstill::Standstill() {
  if (!MayMove() || depth > 0) return;
  while (closed.exchange(true)) Nap();
  closed_ = true;
  const int64_t deadline = Now() + kPatienceMillis;
  while (passing > 0 && Now() < deadline) Nap();
  if (!MayMove()) return;
  // A count that rises now is of a thread that will turn back, so only the deadline says it failed.
  reached_ = Now() < deadline;
  for (int device = 0; reached_ && device < driver::GpuCount(); ++device) {
    reached_ = Drain(device, deadline);
  }
  if (!reached_ && ++given_up == kMostGivenUp) {
    Say("the GPU can't be brought to rest, so what has spilled will stay where it is, which is "
        "slower");
  }
}

Standstill::~Standstill() {
  if (closed_) closed = false;
}

void CountCaptures(int change) {
  captures += change;
  while (change > 0 && waiting_for_work > 0) Nap();
}

bool IsCapturing() { return captures > 0; }

bool AwaitWork(uint64_t others) {
  ++waiting_for_work;
  const bool allowed = !IsCapturing();
  if (allowed) DRIVER(cuCtxSynchronize);
  for (int device = 0; allowed && device < capture::kMaxGpus; ++device) {
    if (!(others >> device & 1)) continue;
    if (const InPrimaryContext in(device); in.context()) DRIVER(cuCtxSynchronize);
  }
  --waiting_for_work;
  return allowed;
}

void NeverMove() { given_up = kMostGivenUp; }
bool MayMove() { return given_up < kMostGivenUp && !IsCapturing(); }

void ForgetGate() { closed = false, waiting_for_work = 0; }

}  // namespace gpuwatch::spill
