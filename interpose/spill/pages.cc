#include "interpose/spill/pages.h"

#include <algorithm>
#include <cstdlib>

#include "interpose/base/say.h"

namespace gpuwatch::spill {

bool Pages::Allow(Address address, Bytes bytes) const {
  CUmemAccessDesc access[capture::kMaxGpus];
  size_t count = 0;
  for (int device = 0; device < capture::kMaxGpus; ++device) {
    if (!(readers_ >> device & 1)) continue;
    access[count++] = {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  }
  return DRIVER(cuMemSetAccess, address, bytes, access, count) == CUDA_SUCCESS;
}

// Leaves nothing mapped if it fails.
bool Pages::MapAll(Address address, std::span<const Piece> parts) const {
  Bytes mapped = 0;
  const bool whole = std::ranges::all_of(parts, [&](const Piece& part) {
    const bool done =
        DRIVER(cuMemMap, address + mapped, part.bytes(), 0, part.handle, 0) == CUDA_SUCCESS;
    mapped += done ? part.bytes() : 0;
    return done;
  });
  if (whole && Allow(address, mapped)) return true;
  if (mapped > 0) DRIVER(cuMemUnmap, address, mapped);
  return false;
}

bool Pages::Adopt(Address address, const Piece& piece, bool lent) {
  for (int64_t i = 0; i < piece.pages; ++i) {
    Page* page = pages_.Insert(address + i * kPage);
    if (!page) {
      while (i-- > 0) pages_.Erase(Find(address + i * kPage));
      return false;
    }
    *page = {.piece = piece, .index = i, .fixed = lent, .lent = lent, .site = kNoSite};
    page->last_tensor = EpochNow();
  }
  count_ += piece.pages;
  return true;
}

void Pages::Forget(Address address, Bytes bytes) {
  for (Address at = address; at < address + bytes; at += kPage) {
    Page* page = Find(at);
    if (!page) continue;
    if (page->index == 0 && page->lent) pieces.Disown(page->piece);
    if (page->index == 0 && !page->lent) pieces.Discard(page->piece, /*reusable=*/!page->fixed);
    pages_.Erase(page);
    --count_;
  }
}

Address Pages::MakeBlock(const Block& block, Bytes room, bool fixed) {
  const Bytes size = PagesIn(block.bytes) * kPage;
  Address start = 0;
  if (DRIVER(cuMemAddressReserve, &start, size, kPage, 0, 0) != CUDA_SUCCESS) return 0;
  Bytes mapped = 0;
  for (Bytes on_card = std::clamp<Bytes>(room / kPage * kPage, 0, size); mapped < size;) {
    const bool on_host = mapped >= on_card;
    const Bytes left = (on_host ? size : on_card) - mapped;
    // Host pieces come in two sizes, so that spare ones fit again.
    const int64_t pages = left >= kLargestPiece * kPage ? kLargestPiece
                          : on_host                     ? 1
                                                        : left / kPage;
    const auto piece = pieces.Make(pages, on_host);
    // Another process has taken the room. The caller decides whether this may spill.
    if (!piece) break;
    const bool is_mapped =
        DRIVER(cuMemMap, start + mapped, piece->bytes(), 0, piece->handle, 0) == CUDA_SUCCESS;
    if (!is_mapped || !Adopt(start + mapped, *piece, /*lent=*/false)) {
      if (is_mapped) DRIVER(cuMemUnmap, start + mapped, piece->bytes());
      pieces.Discard(*piece);
      break;
    }
    mapped += piece->bytes();
  }
  Block* kept = mapped == size && Allow(start, size) ? blocks_.Insert(start) : nullptr;
  if (!kept) {
    if (mapped > 0) DRIVER(cuMemUnmap, start, mapped);
    Forget(start, mapped);
    DRIVER(cuMemAddressFree, start, size);
    return 0;
  }
  *kept = block;
  for (Address at = start; at < start + size; at += kPage) {
    Page& page = *Find(at);
    page.block = start;
    page.fixed = fixed;
  }
  return start;
}

void Pages::Unmap(Address start, Bytes bytes) {
  const Bytes size = PagesIn(bytes) * kPage;
  DRIVER(cuMemUnmap, start, size);
  Forget(start, size);
  DRIVER(cuMemAddressFree, start, size);
}

bool Pages::FreeBlock(Address address) {
  Block* block = address ? blocks_.Find(address) : nullptr;
  if (!block || block->freed) return false;
  block->freed = ++frees_;
  return true;
}

void Pages::FinishFrees(uint64_t last) {
  finished_frees_ = std::max(finished_frees_, last);
  blocks_.EraseIf([&](Address start, const Block& block) {
    const bool is_done = block.freed != 0 && block.freed <= last;
    if (is_done) Unmap(start, block.bytes);
    return is_done;
  });
}

void Pages::FreeBlocksOf(uint32_t context) {
  blocks_.EraseIf([&](Address start, const Block& block) {
    if (block.context == context) Unmap(start, block.bytes);
    return block.context == context;
  });
}

void Pages::Fix(Address address) {
  const Page* first = Find(address);
  // A run of the program's own mappings may have grown since it was last fixed.
  if (!first || (first->fixed && first->block)) return;
  for (const Bytes step : {-kPage, kPage}) {
    Page* page = nullptr;
    for (Address at = address; (page = Find(at)) && page->block == first->block; at += step) {
      page->fixed = true;
    }
  }
}

void Pages::AddReader(int device) {
  NoteReader(device);
  blocks_.ForEach([&](Address start, const Block& block) {
    if (!Allow(start, PagesIn(block.bytes) * kPage))
      Say("GPU %d could not be given access to memory of GPU %d that may spill", device, device_);
  });
}

// The old piece stays whole until the new ones have its contents and its address.
bool Pages::Replace(Address start, const Piece& old, std::span<const Piece> parts) {
  if (!MapAll(window_, parts)) return false;
  const bool copied = DRIVER(cuMemcpyDtoD, window_, start, old.bytes()) == CUDA_SUCCESS &&
                      DRIVER(cuCtxSynchronize) == CUDA_SUCCESS;
  const bool left_window = DRIVER(cuMemUnmap, window_, old.bytes()) == CUDA_SUCCESS;
  if (!copied || !left_window || DRIVER(cuMemUnmap, start, old.bytes()) != CUDA_SUCCESS)
    return false;
  if (MapAll(start, parts)) return true;
  if (MapAll(start, {&old, 1})) return false;
  Say("the driver would not map back a page of GPU %d, so the program can't safely go on", device_);
  abort();
}

// A part of a piece can't be mapped, so one of which only some pages move is split into pages.
bool Pages::MovePiece(Address start) {
  const Piece old = Find(start)->piece;
  if (old.pages > kLargestPiece) return false;
  const auto moves = [&](int64_t index) { return Find(start + index * kPage)->to_move; };
  bool whole = true;
  for (int64_t i = 0; i < old.pages; ++i) whole = whole && moves(i);
  const int64_t each = whole ? old.pages : 1;
  Piece made[kLargestPiece];
  size_t count = 0;
  for (int64_t i = 0; i < old.pages; i += each) {
    const auto part = pieces.Make(each, old.on_host != moves(i));
    if (!part) break;
    made[count++] = *part;
  }
  const std::span parts(made, count);
  if (std::ssize(parts) * each != old.pages || !Replace(start, old, parts)) {
    for (const Piece& part : parts) pieces.Discard(part);
    return false;
  }
  pieces.Discard(old);
  for (int64_t i = 0; i < old.pages; ++i) {
    Page& page = *Find(start + i * kPage);
    page.piece = parts[i / each];
    page.index = i % each;
    page.to_move = false;
  }
  return true;
}

bool Pages::Move(const Standstill& standstill, std::span<const Address> addresses) {
  const InPrimaryContext in(device_);
  bool going = standstill && in.context() &&
               (window_ || DRIVER(cuMemAddressReserve, &window_, kLargestPiece * kPage, kPage, 0,
                                  0) == CUDA_SUCCESS);
  for (const Address address : addresses) Find(address)->to_move = !Find(address)->fixed;
  for (const Address address : addresses) {
    Page& page = *Find(address);
    if (going && page.to_move) going = MovePiece(address - page.index * kPage);
    page.to_move = false;
  }
  return going;
}

}  // namespace gpuwatch::spill
