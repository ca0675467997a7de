#include "report/reader/cards.h"

#include <algorithm>

namespace gpuwatch {
namespace {

// More than any context with its modules has been seen to take.
constexpr Bytes kLargestContext = 2 * kGiB;

Held HeldOn(const std::string& uuid, const Reading& reading) {
  const auto found = reading.held.find(uuid);
  return found == reading.held.end() ? Held{} : found->second;
}

// In a container NVML's pids aren't ours. Setting aside the largest entry that could be this
// process leaves no more than the others really hold.
void SetAsideOurs(std::vector<Tenant>& largest_first, Bytes held) {
  const auto could_be = [&](const Tenant& tenant) {
    return tenant.owner == Whose::kUnknown && tenant.bytes >= held;
  };
  auto ours = largest_first.end();
  for (auto tenant = largest_first.begin(); tenant != largest_first.end(); ++tenant) {
    if (!could_be(*tenant)) continue;
    ours = tenant;
    if (tenant->bytes <= held + kLargestContext) break;
  }
  if (ours != largest_first.end()) largest_first.erase(ours);
}

}  // namespace

std::optional<Bytes> ContextBytes(const std::string& uuid, int pid, const Reading& reading) {
  const MachineGpu* gpu = reading.Find(uuid);
  const Held held = HeldOn(uuid, reading);
  if (!gpu || !held.has_context) return std::nullopt;
  const auto ours = std::ranges::find(gpu->tenants, pid, &Tenant::pid);
  if (ours == gpu->tenants.end() || ours->bytes <= 0 || ours->bytes < held.bytes)
    return std::nullopt;
  return std::max<Bytes>(ours->bytes - held.bytes - held.rounding, 0);
}

Card AccountFor(const Gpu& gpu, const Memory& memory, int pid, const Reading* reading,
                std::optional<Bytes> driver_free) {
  Card card = {.gpu = gpu, .visibility = Visibility::kNoNvml};
  Breakdown& parts = card.breakdown;
  parts.tensors = memory.tensors;
  parts.cache = memory.cache();
  parts.other_allocations = memory.other;
  // What is in host memory isn't on the card.
  Bytes away = memory.spill.bytes;
  for (Bytes* part : {&parts.tensors, &parts.cache, &parts.other_allocations}) {
    const Bytes share = std::min(away, *part);
    *part -= share;
    away -= share;
  }
  const Bytes on_card = parts.ours();
  std::optional<Bytes> free = driver_free;

  const MachineGpu* machine = reading ? reading->Find(gpu.uuid) : nullptr;
  // NVML has no memory figures for an integrated GPU.
  if (machine && machine->total > 0) {
    const Held held = HeldOn(gpu.uuid, *reading);
    const auto contexts = ContextBytes(gpu.uuid, pid, *reading);
    parts.contexts = contexts.value_or(0);
    card.others = machine->tenants;
    std::ranges::sort(card.others, std::greater(), &Tenant::bytes);
    const bool listed =
        std::erase_if(card.others, [&](auto& other) { return other.pid == pid; }) > 0;
    const bool hidden = !contexts && (held.has_context || held.bytes > 0);
    card.visibility = hidden ? Visibility::kPidsHidden : Visibility::kFull;
    if (hidden && !listed) SetAsideOurs(card.others, held.bytes);
    for (const Tenant& other : card.others)
      parts.other_processes += std::max<Bytes>(other.bytes, 0);
    // What isn't this process's allocations is taken to be as it was when NVML was asked.
    if (!free) free = machine->free + held.bytes - on_card;
  }

  // NVML's figures are not all from one instant, so each gets no more than is left.
  Bytes left = gpu.total - on_card;
  card.gpu.total -= std::min<Bytes>(left, 0);
  const auto take = [&](Bytes wanted) {
    const Bytes taken = std::clamp<Bytes>(wanted, 0, std::max<Bytes>(left, 0));
    left -= taken;
    return taken;
  };
  card.free_known = free.has_value();
  parts.contexts = take(parts.contexts);
  parts.free = take(free.value_or(0));
  parts.other_processes = take(parts.other_processes);
  parts.unexplained = take(left);
  return card;
}

}  // namespace gpuwatch
