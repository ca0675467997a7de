// What spilling keeps for each GPU.
#pragma once

#include "interpose/base/mutex.h"
#include "interpose/spill/balance.h"

namespace gpuwatch::spill {

// A result of cuMemCreate that the program has yet to release.
struct Loan {
  Piece piece;
  bool is_real;  // the program has the real handle. Otherwise it has a token, so the piece can move
  Address address;  // where it was mapped, or 0
};

struct Card {
  explicit Card(Ordinal ordinal) : ordinal(ordinal), pages(static_cast<int>(ordinal)) {}

  const Ordinal ordinal;
  Mutex mutex;
  Pages pages GUARDED_BY(mutex);
  Balance balance GUARDED_BY(mutex){ordinal, pages};
  HashMap<Loan> loans GUARDED_BY(mutex);  // by ~handle
  Bytes explained GUARDED_BY(mutex) = 0;  // what was needed at the last spill that was recorded
  bool usable = false;                    // set before anyone else can see the card
};

// Null where this GPU can't spill, which the first call says.
Card* OpenCard(Ordinal ordinal);
// Null if it was never opened.
Card* FindCard(int index);

// Calls `visit` with each card locked in turn, until it returns true.
template <typename Visit>
bool AnyCard(Visit visit) {
  for (int index = 0; index < capture::kMaxGpus; ++index) {
    Card* card = FindCard(index);
    if (!card) continue;
    const Lock lock(card->mutex);
    if (visit(*card)) return true;
  }
  return false;
}

}  // namespace gpuwatch::spill
