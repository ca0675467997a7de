// Physical memory for one GPU, on its card or pinned on the host.
#pragma once

#include <optional>

#include "interpose/base/hash_map.h"
#include "interpose/spill/driver_call.h"

namespace gpuwatch::spill {

// The most pages in a piece that we make. The driver's cost is for each piece, and a piece has to
// be copied to be split.
inline constexpr int64_t kLargestPiece = 16;

struct Piece {
  Handle handle;
  int64_t pages;
  bool on_host;

  [[nodiscard]] Bytes bytes() const { return pages * kPage; }
};

// Its owner does the locking.
class Pieces {
 public:
  explicit Pieces(int device);

  // Whether the driver can back this GPU's addresses with host memory.
  [[nodiscard]] bool HasHostPages() const;
  // Whether the run's limit has room for so much more on the host.
  [[nodiscard]] bool MayPin(Bytes bytes);

  [[nodiscard]] std::optional<Piece> Make(int64_t pages, bool on_host);
  // Pinning is slow, so a host piece is kept for reuse if nothing else can know of it.
  void Discard(const Piece& piece, bool reusable = true);
  // For a host piece that the program releases itself.
  void Disown(const Piece& piece);
  void ReleaseSpares();
  [[nodiscard]] Bytes spare_bytes() const { return spare_bytes_; }

  [[nodiscard]] Bytes on_host() const { return on_host_; }

 private:
  struct Spare {
    Handle below;
  };
  struct Stack {
    Handle top;
    int64_t height;
  };

  [[nodiscard]] CUresult Create(Piece& piece) const;
  [[nodiscard]] Handle Pop(Stack& stack);

  const int device_;
  int numa_node_ = 0;
  Bytes on_host_ = 0;
  Bytes spare_bytes_ = 0;
  Stack stacks_[kLargestPiece + 1] = {};  // by pages
  HashMap<Spare> spares_;                 // by ~handle, since a handle may be 0
};

}  // namespace gpuwatch::spill
