#include "interpose/spill/sharing_calls.h"

#include <atomic>

#include "interpose/base/say.h"
#include "interpose/spill/cards.h"
#include "interpose/tracker/driver.h"
#include "interpose/tracker/recorder.h"

namespace gpuwatch::spill {
namespace {

struct Found {
  Address start = 0;  // of its block, if it has one
  Bytes bytes = 0;
};

std::optional<Found> Look(Address address) {
  std::optional<Found> found;
  AnyCard([&](Card& card) UNDER_CALLERS_LOCK {
    const Page* page = card.pages.Find(address);
    const Block* block = page ? card.pages.BlockAt(page->block) : nullptr;
    if (page) found = block ? Found{page->block, block->bytes} : Found{};
    return page != nullptr;
  });
  return found;
}

// The driver calls a host page host memory, and a library might then read it with the CPU.
void Correct(void* value, CUpointer_attribute name, Address address) {
  const bool says_host = name == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && value &&
                         *static_cast<unsigned*>(value) == CU_MEMORYTYPE_HOST;
  const bool of_range =
      name == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR || name == CU_POINTER_ATTRIBUTE_RANGE_SIZE;
  const auto found = says_host || (of_range && value) ? Look(address) : std::nullopt;
  if (found && says_host) *static_cast<unsigned*>(value) = CU_MEMORYTYPE_DEVICE;
  if (found && of_range && found->start) {
    *static_cast<uint64_t*>(value) =
        name == CU_POINTER_ATTRIBUTE_RANGE_SIZE ? found->bytes : found->start;
  }
}

// A question about an address needs it mapped, so it passes the gate. Correcting comes after,
// since a move holds its card's lock while it waits at the gate.
template <typename Function, typename... Arguments>
CUresult Ask(Function real, Arguments... arguments) {
  const Passage passage;
  return real(arguments...);
}

void SayNotShared() {
  static constinit std::atomic<bool> said = false;
  if (said.exchange(true)) return;
  if (Recorder* recorder = Recorder::IfStarted()) recorder->store.SetFlag(capture::kNotShared);
  Say("memory that may spill can't be shared with another process, so that call fails. Send a "
      "copy on the CPU, such as tensor.cpu(), or run without spilling.");
}

}  // namespace

CUresult GetAddressRange(PFN_cuMemGetAddressRange_v3020 real, Address* start, size_t* bytes,
                         Address address) {
  const CUresult result = Ask(real, start, bytes, address);
  if (result != CUDA_SUCCESS) return result;
  Correct(start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address);
  Correct(bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address);
  return result;
}

CUresult GetAttribute(PFN_cuPointerGetAttribute_v4000 real, void* value, CUpointer_attribute name,
                      Address address) {
  if (name == CU_POINTER_ATTRIBUTE_P2P_TOKENS) FixMemoryAt(address);
  const CUresult result = Ask(real, value, name, address);
  if (result == CUDA_SUCCESS) Correct(value, name, address);
  return result;
}

CUresult GetAttributes(PFN_cuPointerGetAttributes_v7000 real, unsigned count,
                       CUpointer_attribute* names, void** values, Address address) {
  const CUresult result = Ask(real, count, names, values, address);
  for (unsigned i = 0; result == CUDA_SUCCESS && i < count; ++i) {
    Correct(values[i], names[i], address);
  }
  return result;
}

// The driver gives a peer access to ordinary memory, but to no page that was mapped by hand.
CUresult EnablePeerAccess(PFN_cuCtxEnablePeerAccess_v4000 real, CUcontext peer, unsigned flags) {
  const CUresult result = real(peer, flags);
  if (result != CUDA_SUCCESS || DRIVER(cuCtxPushCurrent, peer) != CUDA_SUCCESS) return result;
  Card* card = OpenCard(driver::CurrentGpu());
  DRIVER(cuCtxPopCurrent, &peer);
  if (!card) return result;
  const Lock lock(card->mutex);
  card->pages.AddReader(static_cast<int>(driver::CurrentGpu()));
  return result;
}

CUresult GetIpcHandle(PFN_cuIpcGetMemHandle_v4010 real, CUipcMemHandle* handle, Address address) {
  const CUresult result = Ask(real, handle, address);
  if (result == CUDA_SUCCESS) FixMemoryAt(address);
  if (result != CUDA_SUCCESS && Look(address)) SayNotShared();
  return result;
}

CUresult Export(PFN_cuMemExportToShareableHandle_v10020 real, void* shareable, Handle handle,
                CUmemAllocationHandleType type, unsigned long long flags) {
  CUresult result = CUDA_ERROR_INVALID_VALUE;
  const bool ours = AnyCard([&](Card& card) UNDER_CALLERS_LOCK {
    const Loan* loan = card.loans.Find(~handle);
    if (!loan) return false;
    // Only the piece that the program asked for can be exported, and not one that has replaced it.
    const Page* page = card.pages.Find(loan->address);
    const Piece& piece = page ? page->piece : loan->piece;
    if ((page || !loan->address) && piece.pages == loan->piece.pages)
      result = real(shareable, piece.handle, type, flags);
    if (result != CUDA_SUCCESS) SayNotShared();
    if (result == CUDA_SUCCESS && !page) NeverMove();
    for (int64_t i = 0; result == CUDA_SUCCESS && page && i < piece.pages; ++i) {
      card.pages.Find(loan->address + i * kPage)->fixed = true;
    }
    return true;
  });
  return ours ? result : real(shareable, handle, type, flags);
}

void FixMemoryAt(Address address) {
  AnyCard([&](Card& card) UNDER_CALLERS_LOCK { return card.pages.Fix(address), false; });
}

}  // namespace gpuwatch::spill
