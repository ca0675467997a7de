// Who is asking for memory, and whether a refusal now would reach the program.
#pragma once

#include "interpose/spill/cards.h"
#include "interpose/tracker/recorder.h"

namespace gpuwatch::spill {

class Request {
 public:
  // For the call that is under way on this thread.
  Request(Ordinal ordinal, Bytes bytes);

  // Null where the driver is to answer, as it would without us.
  [[nodiscard]] Card* card() const { return card_; }
  // Only PyTorch tells us of its tensors, so only its memory is worth making of movable pages.
  [[nodiscard]] bool is_movable() const { return client_ == capture::Client::kPyTorch; }
  // NCCL gives its buffers to other processes and to network cards.
  [[nodiscard]] bool needs_card() const { return client_ == capture::Client::kNccl; }
  [[nodiscard]] uint32_t context() const;

  // For a request that spilling couldn't serve. If this is its last try, it may now have the card's
  // margin too, as it would without spilling.
  [[nodiscard]] bool GiveUpMargin() { return has_margin_ = is_last_try_; }
  // What the card can give this request.
  [[nodiscard]] Bytes Room() const;
  // For a request that doesn't fit. False if it is to be refused. Otherwise colder pages have made
  // what room they could, and the rest may go to the host. The card must be locked.
  [[nodiscard]] bool MaySpill(bool only_on_card = false);

 private:
  [[nodiscard]] bool IsLastTry() const;
  void RecordSpill(Bytes room) const;

  const Call* call_ = Call::Current();
  Recorder* recorder_ = nullptr;
  Card* card_ = nullptr;
  capture::Client client_ = capture::Client::kProgram;
  bool is_last_try_ = false;
  bool has_margin_ = false;
  const Ordinal ordinal_;
  const Bytes bytes_;
};

// The thread's next refusal is of a new request.
void EndRequest();

}  // namespace gpuwatch::spill
