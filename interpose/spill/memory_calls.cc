#include "interpose/spill/memory_calls.h"

#include <atomic>

#include "interpose/spill/requests.h"
#include "interpose/tracker/driver.h"

namespace gpuwatch::spill {
namespace {

// A token stands for a handle whose piece may be replaced. The driver's own are addresses or small
// numbers, so they never have this bit.
constexpr Handle kToken = Handle{1} << 62;
constinit std::atomic<Handle> tokens = 0;

// `natively` asks the driver for ordinary memory.
// The wait is outside the lock, since a kernel may be waiting for a thread that needs the lock.
// During a capture nothing can be waited for, and a later call finishes the frees.
void FinishFrees(Card& card) {
  const auto [last, readers] = [&] {
    const Lock lock(card.mutex);
    return std::pair(card.pages.unfinished_free(), card.pages.readers());
  }();
  if (last == 0 || !AwaitWork(readers)) return;
  const Lock lock(card.mutex);
  card.balance.BeforeFree();
  card.pages.FinishFrees(last);
  card.balance.AfterFree();
}

template <typename Natively>
CUresult AllocateBlock(Address& address, Bytes bytes, Natively natively) {
  Request request(driver::CurrentGpu(), bytes);
  Card* card = request.card();
  if (!card) return natively();
  const driver::RelaxedCapture relaxed;
  FinishFrees(*card);
  const Lock lock(card->mutex);
  const Block block = {bytes, request.context()};
  const auto in_pages = [&](Bytes room) UNDER_CALLERS_LOCK {
    const Address start = card->pages.MakeBlock(block, room, /*fixed=*/!request.is_movable());
    if (start) address = start;
    return start ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  };
  const auto on_card = [&] {
    if (request.Room() < bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    // Memory that the driver gives in the ordinary way can never be moved.
    return request.is_movable() ? in_pages(PagesIn(bytes) * kPage) : natively();
  };
  CUresult result = on_card();
  if (result == CUDA_ERROR_OUT_OF_MEMORY && request.MaySpill(request.needs_card())) {
    result = request.needs_card() ? natively() : in_pages(RoomOnCard());
    // Another process may have taken the room meanwhile.
    if (result != CUDA_SUCCESS && !request.needs_card()) result = in_pages(0);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY && request.GiveUpMargin()) result = on_card();
  if (result == CUDA_SUCCESS) EndRequest();
  if (card->balance.active()) card->balance.AfterAllocation(RoomOnCard());
  return result;
}

template <typename Visit>
bool WithLoan(Handle handle, Visit visit) {
  return AnyCard([&](Card& card) UNDER_CALLERS_LOCK {
    Loan* loan = card.loans.Find(~handle);
    if (loan) visit(card, *loan);
    return loan != nullptr;
  });
}

}  // namespace

CUresult Allocate(PFN_cuMemAlloc_v3020 real, Address* address, size_t bytes) {
  const auto natively = [&] { return real(address, bytes); };
  return address ? AllocateBlock(*address, static_cast<Bytes>(bytes), natively) : natively();
}

CUresult AllocatePitched(PFN_cuMemAllocPitch_v3020 real, Address* address, size_t* pitch,
                         size_t width, size_t height, unsigned element_size) {
  constexpr size_t kAlignment = 512;
  const size_t row = (width + kAlignment - 1) / kAlignment * kAlignment;
  const auto natively = [&] { return real(address, pitch, width, height, element_size); };
  Bytes bytes = 0;
  if (!address || !pitch || __builtin_mul_overflow(row, height, &bytes)) return natively();
  *pitch = row;
  return AllocateBlock(*address, bytes, natively);
}

CUresult Free(PFN_cuMemFreeAsync_v11020 real, Address address, CUstream stream) {
  Card* owner = nullptr;
  const bool ours = AnyCard(
      [&](Card& card) UNDER_CALLERS_LOCK { return (owner = &card)->pages.FreeBlock(address); });
  if (!ours) return real(address, stream);
  const driver::RelaxedCapture relaxed;
  FinishFrees(*owner);
  return CUDA_SUCCESS;
}

CUresult Create(PFN_cuMemCreate_v10020 real, Handle* handle, size_t size,
                const CUmemAllocationProp* properties, unsigned long long flags) {
  const auto bytes = static_cast<Bytes>(size);
  const bool for_card = handle && properties && bytes % kPage == 0 &&
                        properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  Request request(for_card ? Ordinal{properties->location.id} : Ordinal::kNone, bytes);
  Card* card = request.card();
  if (!card) return real(handle, size, properties, flags);
  const driver::RelaxedCapture relaxed;
  const Lock lock(card->mutex);
  // PyTorch asks for a shareable handle whether or not it will share it. Others mean it.
  const bool needs_card =
      request.needs_card() || (!request.is_movable() && properties->requestedHandleTypes != 0);
  Piece piece = {0, bytes / kPage, false};
  const auto on_card = [&] {
    return request.Room() < bytes && !needs_card ? CUDA_ERROR_OUT_OF_MEMORY
                                                 : real(&piece.handle, size, properties, flags);
  };
  CUresult result = on_card();
  if (result == CUDA_ERROR_OUT_OF_MEMORY && request.MaySpill(needs_card)) {
    result = on_card();
    const bool overflows = result == CUDA_ERROR_OUT_OF_MEMORY && !needs_card;
    if (const auto made = overflows ? card->pages.pieces.Make(piece.pages, true) : std::nullopt) {
      piece = *made;
      result = CUDA_SUCCESS;
    }
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY && request.GiveUpMargin()) result = on_card();
  if (card->balance.active()) card->balance.AfterAllocation(RoomOnCard());
  if (result != CUDA_SUCCESS) return result;
  const bool is_real = !request.is_movable() || piece.pages > kLargestPiece;
  if (!request.is_movable()) EndRequest();
  *handle = is_real ? piece.handle : kToken | ++tokens;
  if (is_real && !piece.on_host) return CUDA_SUCCESS;
  Loan* loan = card->loans.Insert(~*handle);
  if (!loan) return card->pages.pieces.Discard(piece), CUDA_ERROR_OUT_OF_MEMORY;
  *loan = {piece, is_real};
  return CUDA_SUCCESS;
}

CUresult Map(PFN_cuMemMap_v10020 real, Address address, size_t bytes, size_t offset, Handle handle,
             unsigned long long flags) {
  CUresult result = CUDA_ERROR_INVALID_VALUE;
  const bool ours = WithLoan(handle, [&](Card& card, Loan& loan) UNDER_CALLERS_LOCK {
    // PyTorch maps each handle once. After that, its piece belongs to the pages.
    if (loan.address && !loan.is_real) return;
    result = real(address, bytes, offset, loan.piece.handle, flags);
    if (result != CUDA_SUCCESS || loan.address) return;
    if (card.pages.Adopt(address, loan.piece, /*lent=*/loan.is_real)) loan.address = address;
  });
  return ours ? result : real(address, bytes, offset, handle, flags);
}

CUresult SetAccess(PFN_cuMemSetAccess_v10020 real, Address address, size_t bytes,
                   const CUmemAccessDesc* access, size_t count) {
  CUresult result = CUDA_SUCCESS;
  const bool ours = AnyCard([&](Card& card) UNDER_CALLERS_LOCK {
    if (!card.pages.Find(address)) return false;
    result = real(address, bytes, access, count);
    for (size_t i = 0; result == CUDA_SUCCESS && i < count; ++i) {
      const CUmemLocation& reader = access[i].location;
      if (reader.type == CU_MEM_LOCATION_TYPE_DEVICE) card.pages.NoteReader(reader.id);
    }
    return true;
  });
  return ours ? result : real(address, bytes, access, count);
}

CUresult Unmap(PFN_cuMemUnmap_v10020 real, Address address, size_t bytes) {
  CUresult result = CUDA_SUCCESS;
  const bool ours = AnyCard([&](Card& card) UNDER_CALLERS_LOCK {
    // Only some of a range may be ours, where the program has its own pieces on the card.
    Address at = address;
    while (at - address < bytes && card.pages.count() > 0 && !card.pages.Find(at)) at += kPage;
    if (at - address >= bytes || !card.pages.Find(at)) return false;
    card.balance.BeforeFree();
    result = real(address, bytes);
    if (result == CUDA_SUCCESS) card.pages.Forget(address, static_cast<Bytes>(bytes));
    card.balance.AfterFree();
    return true;
  });
  return ours ? result : real(address, bytes);
}

CUresult Release(PFN_cuMemRelease_v10020 real, Handle handle) {
  bool is_real = true;
  WithLoan(handle, [&](Card& card, Loan& loan) UNDER_CALLERS_LOCK {
    is_real = loan.is_real;
    if (!loan.address)
      is_real ? card.pages.pieces.Disown(loan.piece) : card.pages.pieces.Discard(loan.piece);
    card.loans.Erase(&loan);
    card.balance.AfterFree();
  });
  return is_real ? real(handle) : CUDA_SUCCESS;
}

}  // namespace gpuwatch::spill
