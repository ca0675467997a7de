#include "report/model/process.h"

namespace gpuwatch {

const Memory& View::MemoryOf(Ordinal ordinal) const {
  static const Memory kNothing;
  const auto found = std::ranges::find(ledgers, ordinal, &Memory::ordinal);
  return found == ledgers.end() ? kNothing : *found;
}

const Card* View::CardOf(Ordinal ordinal) const {
  for (const Card& card : cards) {
    if (card.gpu.ordinal == ordinal) return &card;
  }
  return nullptr;
}

const Gpu* Process::GpuOf(Ordinal ordinal) const {
  const auto index = static_cast<size_t>(ordinal);
  return index < gpus.size() ? &gpus[index] : nullptr;
}

const Event* Process::First(EventKind kind, std::string_view name) const {
  for (const Event& event : story) {
    if (event.kind == kind && (name.empty() || event.name == name)) return &event;
  }
  return nullptr;
}

std::optional<std::string> Process::Variable(std::string_view name) const {
  const Event* event = First(EventKind::kVariableAtInit, name);
  return event ? event->value : std::nullopt;
}

uint64_t Process::OomCount() const {
  uint64_t count = 0;
  for (const Failure& failure : failures) count += failure.reached_program ? failure.count : 0;
  return count;
}

}  // namespace gpuwatch
