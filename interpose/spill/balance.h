// Decides which of one GPU's pages are on the host.
//
// What doesn't fit first overflows, which is best for a spike. A step later, the spike has either
// passed and its pages return, or it hasn't, and they are exchanged for colder ones. A step here is
// any stretch in which PyTorch makes as many tensors as the program's own step does.
#pragma once

#include "interpose/capture/spill_files.h"
#include "interpose/spill/pages.h"
#include "interpose/spill/spill.h"

namespace gpuwatch::spill {

// Free memory on the current context's card, less the margin. It can be negative.
Bytes RoomOnCard();

// Its owner does the locking.
class Balance {
 public:
  Balance(Ordinal ordinal, Pages& pages) : ordinal_(ordinal), pages_(pages) {}

  // Whether the host has had pages within the last step.
  [[nodiscard]] bool active() const { return steps_ > 0; }
  // For each final failure. `announce` is for the first, which the user is told of.
  void Begin(bool announce);
  // Moves pages that are no hotter than `hottest` to the host, to free so many bytes if it can.
  void MakeRoom(Bytes bytes, Heat hottest);

  void AfterAllocation(Bytes room);
  void BeforeFree() { CatchUpTally(); }
  void AfterFree();
  void OnTensor(const Tensor& tensor);

 private:
  class Ranking;

  void ReadFacts();
  void Rank();
  void EndStep();
  void Exchange();
  void Tally();
  void CatchUpTally();
  void PublishTally();
  void PublishTotal();

  const Ordinal ordinal_;
  Pages& pages_;
  capture::StepFacts facts_ = {};
  int64_t steps_ = 0;  // the one under way, counted from the failure that began this spell
  int64_t spells_ = 0;
  int64_t step_length_ = 0;
  int64_t tensors_left_ = 0;
  int64_t flush_after_ = 0;  // the step from which the cache may be flushed again
  bool awaits_flush_ = false;
  Epoch last_step_began_ = 0;
  Epoch step_began_ = 0;

  // Of the step under way.
  Bytes least_room_ = 0;
  Bytes most_tensors_ = 0;
  Bytes most_on_host_ = 0;
  bool tally_is_due_ = false;
  HashMap<Bytes> tally_;  // by 1 + the site, as it stood when most was on the host
};

}  // namespace gpuwatch::spill
