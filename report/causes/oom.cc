#include "report/causes/oom.h"

#include "report/analysis/python_source.h"

namespace gpuwatch {
namespace {

Card CardOf(const Process& process) {
  const Card* card = process.at_oom->CardOf(process.oom->ordinal);
  return card ? *card : Card{};
}

}  // namespace

Oom::Oom(const Process& process)
    : process(process),
      failure(*process.oom),
      memory(process.at_oom->MemoryOf(failure.request == Request::kPinned ||
                                              failure.request == Request::kManaged
                                          ? Ordinal::kNone
                                          : failure.ordinal)),
      card(CardOf(process)),
      phase(PhaseOf(*failure.stack)),
      steps(FindSteps(memory, failure.stack)),
      growth(FindGrowth(memory, steps)) {}

double Oom::Share(Bytes bytes) const {
  return static_cast<double>(bytes) / static_cast<double>(std::max<Bytes>(card.gpu.total, 1));
}

bool Oom::Matters(Bytes bytes, double share) const {
  const Bytes wanted = memory.tensors + memory.other + failure.requested;
  return bytes > 0 && static_cast<double>(bytes) >= share * static_cast<double>(wanted);
}

Bytes Oom::Live(Phase of) const {
  Bytes bytes = 0;
  for (const Site& site : memory.sites) {
    if (site.live.bytes > 0 && !site.backs_tensors && PhaseOf(*site.stack) == of) {
      bytes += site.live.bytes;
    }
  }
  return bytes;
}

const Site* Oom::Largest(Phase of) const {
  const Site* largest = nullptr;
  for (const Site& site : memory.sites) {
    if (site.live.bytes > (largest ? largest->live.bytes : 0) && !site.backs_tensors &&
        PhaseOf(*site.stack) == of) {
      largest = &site;
    }
  }
  return largest;
}

Bytes Oom::RequestAt(const std::vector<Growth>& sites) const {
  const bool there = std::ranges::any_of(sites, [&](const Growth& part) {
    return part.site->stack->user == failure.stack->user &&
           part.site->stack->library == failure.stack->library;
  });
  return there ? failure.requested : 0;
}

bool UserCodeHas(const Stack& stack, std::string_view text) {
  const Source* searched = nullptr;
  return stack.Find([&](const Frame& frame) {
    if (frame.code != Code::kUser || !frame.source || frame.source == searched) return false;
    searched = frame.source;
    return std::ranges::any_of(StatementsOf(*frame.source), [&](const Statement& statement) {
      return statement.code.find(text) != std::string::npos;
    });
  });
}

}  // namespace gpuwatch
