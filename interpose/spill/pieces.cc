#include "interpose/spill/pieces.h"

#include <algorithm>

#include "interpose/spill/allowance.h"

namespace gpuwatch::spill {

Pieces::Pieces(int device) : device_(device) {
  // This is -1 on a machine without NUMA, where the only node is 0.
  DRIVER(cuDeviceGetAttribute, &numa_node_, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, device);
  numa_node_ = std::max(numa_node_, 0);
}

CUresult Pieces::Create(Piece& piece) const {
  CUmemAllocationProp where = {.type = CU_MEM_ALLOCATION_TYPE_PINNED};
  where.location = piece.on_host ? CUmemLocation{CU_MEM_LOCATION_TYPE_HOST_NUMA, numa_node_}
                                 : CUmemLocation{CU_MEM_LOCATION_TYPE_DEVICE, device_};
  CUresult result = DRIVER(cuMemCreate, &piece.handle, piece.bytes(), &where, 0);
  // The nearest node may be full, or not be one of those that the job was given.
  constexpr int kMostNodes = 16;
  for (int node = 0; piece.on_host && result != CUDA_SUCCESS && node < kMostNodes; ++node) {
    where.location.id = node;
    result = DRIVER(cuMemCreate, &piece.handle, piece.bytes(), &where, 0);
  }
  return result;
}

bool Pieces::HasHostPages() const {
  Piece piece = {0, 1, true};
  return Create(piece) == CUDA_SUCCESS && DRIVER(cuMemRelease, piece.handle) == CUDA_SUCCESS;
}

bool Pieces::MayPin(Bytes bytes) {
  const Bytes more = std::max<Bytes>(bytes - spare_bytes_, 0);
  return Charge(more) && Charge(-more);
}

Handle Pieces::Pop(Stack& stack) {
  Spare* spare = spares_.Find(~stack.top);
  const Handle handle = std::exchange(stack.top, spare->below);
  spares_.Erase(spare);
  --stack.height;
  spare_bytes_ -= (&stack - stacks_) * kPage;
  return handle;
}

std::optional<Piece> Pieces::Make(int64_t pages, bool on_host) {
  Piece piece = {0, pages, on_host};
  if (!on_host) return Create(piece) == CUDA_SUCCESS ? std::optional(piece) : std::nullopt;
  if (pages <= kLargestPiece && stacks_[pages].height > 0) {
    piece.handle = Pop(stacks_[pages]);
  } else {
    if (!Charge(piece.bytes()) && (ReleaseSpares(), !Charge(piece.bytes()))) return std::nullopt;
    if (Create(piece) != CUDA_SUCCESS) return Charge(-piece.bytes()), std::nullopt;
  }
  on_host_ += piece.bytes();
  return piece;
}

void Pieces::Discard(const Piece& piece, bool reusable) {
  const bool keep = piece.on_host && reusable && piece.pages <= kLargestPiece;
  if (Spare* spare = keep ? spares_.Insert(~piece.handle) : nullptr) {
    Stack& stack = stacks_[piece.pages];
    spare->below = std::exchange(stack.top, piece.handle);
    ++stack.height;
    on_host_ -= piece.bytes();
    spare_bytes_ += piece.bytes();
    return;
  }
  DRIVER(cuMemRelease, piece.handle);
  if (piece.on_host) Disown(piece);
}

void Pieces::Disown(const Piece& piece) {
  on_host_ -= piece.bytes();
  Charge(-piece.bytes());
}

void Pieces::ReleaseSpares() {
  if (spare_bytes_ > 0) Charge(-spare_bytes_);
  for (Stack& stack : stacks_) {
    while (stack.height > 0) DRIVER(cuMemRelease, Pop(stack));
  }
}

}  // namespace gpuwatch::spill
