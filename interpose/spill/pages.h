// The addresses of one GPU that spilling has backed, and the moving of their pages.
#pragma once

#include <span>

#include "interpose/spill/gate.h"
#include "interpose/spill/mentions.h"
#include "interpose/spill/pieces.h"

namespace gpuwatch::spill {

inline constexpr uint32_t kNoSite = UINT32_MAX;

// How much it would cost to have a page on the host.
enum class Heat : uint8_t {
  kCold,   // the last step didn't use it
  kState,  // only the optimizer did, which streams through it once
  kHot,
};

struct Page {
  Piece piece;
  int64_t index;  // within the piece
  Address block;  // where its block starts, or 0 if the program mapped it itself
  bool fixed;     // something else may know the piece, so it must not move
  bool lent;      // the program has the piece's real handle, and will release it
  bool to_move;

  Epoch last_tensor;  // when one was last made on it
  uint32_t site;      // of the tensor that uses it most
  // These three are set when the pages are ranked.
  Heat heat;
  Epoch last_use;
  uint64_t tick;
};

// What stands in for the result of a cuMemAlloc.
struct Block {
  Bytes bytes;  // as asked for
  uint32_t context;
  uint64_t freed;  // 0, or its place among the frees, until it has been unmapped
};

// Its owner does the locking.
class Pages {
 public:
  explicit Pages(int device) : pieces(device), device_(device), readers_(uint64_t{1} << device) {}

  // Puts as much as `room` of it on the card, and the rest on the host. 0 if it can't.
  [[nodiscard]] Address MakeBlock(const Block& block, Bytes room, bool fixed);
  // Only marks it, since a kernel may still be using it. False if no block starts here.
  bool FreeBlock(Address address);
  void FreeBlocksOf(uint32_t context);
  // The latest free, or 0 if all are finished. Once the work that was given by then is done, those
  // up to it may be finished.
  [[nodiscard]] uint64_t unfinished_free() const { return frees_ > finished_frees_ ? frees_ : 0; }
  void FinishFrees(uint64_t last);
  [[nodiscard]] uint64_t readers() const { return readers_; }

  // For a piece that the program has mapped, and for a range that it has unmapped.
  [[nodiscard]] bool Adopt(Address address, const Piece& piece, bool lent);
  void Forget(Address address, Bytes bytes);

  // Fixes the whole block, or the whole run of the program's mappings, that has this address.
  void Fix(Address address);
  // Lets another GPU use the pages, as it could use ordinary memory.
  void AddReader(int device);
  // The same where the program gives access itself, so that only moved pages need it from us.
  void NoteReader(int device) { readers_ |= uint64_t{1} << device; }

  // Moves each to the other side, with its contents, at its address. Stops where it can't go on.
  bool Move(const Standstill& standstill, std::span<const Address> addresses);

  [[nodiscard]] Page* Find(Address address) {
    return address < kPage ? nullptr : pages_.Find(PageOf(address));
  }
  [[nodiscard]] const Block* BlockAt(Address start) {
    return start ? blocks_.Find(start) : nullptr;
  }
  template <typename Visit>
  void ForEach(Visit visit) {
    pages_.ForEach(visit);
  }
  [[nodiscard]] int64_t count() const { return count_; }

  Pieces pieces;

 private:
  [[nodiscard]] bool Allow(Address address, Bytes bytes) const;
  [[nodiscard]] bool MapAll(Address address, std::span<const Piece> parts) const;
  void Unmap(Address start, Bytes bytes);
  bool MovePiece(Address start);
  bool Replace(Address start, const Piece& old, std::span<const Piece> parts);

  const int device_;
  uint64_t readers_;  // a bit for each GPU
  Address window_ = 0;
  int64_t count_ = 0;
  uint64_t frees_ = 0;
  uint64_t finished_frees_ = 0;
  HashMap<Page> pages_;
  HashMap<Block> blocks_;
};

}  // namespace gpuwatch::spill
