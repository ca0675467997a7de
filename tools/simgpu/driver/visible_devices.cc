#include "tools/simgpu/driver/visible_devices.h"

#include <algorithm>
#include <charconv>
#include <string_view>

#include "tools/simgpu/state/identity.h"

namespace gpuwatch::simgpu {
namespace {

bool IsUuid(std::string_view entry) {
  return entry.starts_with("GPU-") || entry.starts_with("MIG-");
}

Gpu* FindByUuidPrefix(State& state, std::string_view prefix) {
  Gpu* found = nullptr;
  for (int i = 0; i < state.cards + state.instances; ++i) {
    if (!std::string_view(UuidText(state.gpus[i]).data()).starts_with(prefix)) continue;
    if (found != nullptr) return nullptr;
    found = &state.gpus[i];
  }
  return found;
}

// Text after the digits is ignored.
Gpu* FindByIndex(const std::vector<Gpu*>& cards, std::string_view entry) {
  if (entry.starts_with('+')) entry.remove_prefix(1);
  size_t index = cards.size();
  std::from_chars(entry.data(), entry.data() + entry.size(), index);
  return index < cards.size() ? cards[index] : nullptr;
}

std::string_view TakeEntry(std::string_view& list) {
  std::string_view entry = list.substr(0, list.find(','));
  list.remove_prefix(std::min(entry.size() + 1, list.size()));
  while (entry.starts_with(' ')) entry.remove_prefix(1);
  while (entry.ends_with(' ')) entry.remove_suffix(1);
  return entry;
}

CUresult ApplyList(State& state, std::string_view list, std::vector<Gpu*>& gpus) {
  std::vector<Gpu*> cards;
  cards.swap(gpus);
  bool by_uuid = false;
  while (!list.empty()) {
    const std::string_view entry = TakeEntry(list);
    if (gpus.empty()) by_uuid = IsUuid(entry);
    if (by_uuid != IsUuid(entry)) break;
    Gpu* gpu = by_uuid ? FindByUuidPrefix(state, entry) : FindByIndex(cards, entry);
    if (gpu == nullptr) break;
    if (std::ranges::count(gpus, gpu) > 0) return CUDA_ERROR_INVALID_DEVICE;
    gpus.push_back(gpu);
  }
  return gpus.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

// A process gets one instance of a split card: the first that it names, or else the first.
void KeepOneInstance(State& state, std::vector<Gpu*>& gpus) {
  const auto on_split_card = [](const Gpu* gpu) { return gpu->card == 0; };
  const auto first = std::ranges::find_if(gpus, on_split_card);
  if (first == gpus.end()) return;
  if ((*first)->instance < 0) *first = &state.gpus[state.cards];
  gpus.erase(std::remove_if(first + 1, gpus.end(), on_split_card), gpus.end());
}

}  // namespace

CUresult SelectVisibleGpus(State& state, const char* visible, const char* order,
                           std::vector<Gpu*>& gpus) {
  for (int card = 0; card < state.cards; ++card) gpus.push_back(&state.gpus[card]);
  const bool by_bus = order != nullptr && std::string_view(order) == "PCI_BUS_ID";
  if (state.reversed_order && !by_bus) std::ranges::reverse(gpus);
  const CUresult result = visible == nullptr ? CUDA_SUCCESS : ApplyList(state, visible, gpus);
  if (state.instances > 0) KeepOneInstance(state, gpus);
  return result;
}

}  // namespace gpuwatch::simgpu
