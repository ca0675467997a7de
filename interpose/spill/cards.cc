#include "interpose/spill/cards.h"

#include <atomic>
#include <cstdlib>

#include "interpose/base/say.h"
#include "interpose/spill/allowance.h"
#include "interpose/spill/requests.h"
#include "interpose/tracker/recorder.h"

namespace gpuwatch::spill {
namespace {

constinit Mutex opening;
constinit std::atomic<Card*> cards[capture::kMaxGpus] = {};

}  // namespace

Card* FindCard(int index) {
  Card* card = cards[index].load(std::memory_order_acquire);
  return card && card->usable ? card : nullptr;
}

Card* OpenCard(Ordinal ordinal) UNDER_CALLERS_LOCK {
  if (!IsGpu(ordinal)) return nullptr;
  std::atomic<Card*>& slot = cards[IndexOf(ordinal)];
  if (slot) return FindCard(IndexOf(ordinal));
  const Lock lock(opening);
  Recorder* recorder = Recorder::IfStarted();
  if (Card* card = !slot && recorder ? NewImmortal<Card>(ordinal) : nullptr) {
    card->usable = card->pages.pieces.HasHostPages();
    if (!card->usable) {
      Say("GPU %d can't spill: its driver gives no host pages, which came with release 535. The "
          "program runs as it would without.",
          IndexOf(ordinal));
    } else if (getenv(capture::kSpillLimitVariable)) {
      // So that a mistake in it is known now. The default depends on what is free at the time.
      card->usable = OpenAllowance(*recorder) > 0;
    }
    // Releases before 555 have no wait for a whole context that can be given up.
    if (!NextDefinition("cuCtxRecordEvent", nullptr)) NeverMove();
    slot = card;
  }
  return FindCard(IndexOf(ordinal));
}

void OnTensor(Ordinal ordinal, const Tensor& tensor) {
  EndRequest();
  Card* card = FindCard(IndexOf(ordinal));
  if (!card) return;
  const Lock lock(card->mutex);
  card->balance.OnTensor(tensor);
}

void OnTensorFailure() { EndRequest(); }

void OnContextEnd(Ordinal ordinal, uint32_t context) {
  Card* card = FindCard(IndexOf(ordinal));
  if (!card) return;
  const Lock lock(card->mutex);
  card->balance.BeforeFree();
  card->pages.FreeBlocksOf(context);
  card->balance.AfterFree();
}

void ForgetAll() {
  new (&opening) Mutex;
  for (std::atomic<Card*>& card : cards) card = nullptr;
  ForgetAllowance();
  ForgetGate();
}

}  // namespace gpuwatch::spill
