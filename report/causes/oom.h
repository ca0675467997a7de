#pragma once

#include <string>
#include <vector>

#include "report/analysis/growth.h"
#include "report/analysis/steps.h"
#include "report/model/run.h"

namespace gpuwatch {

// A process at its last out-of-memory error, with what the memory causes all need to know of it.
struct Oom {
  explicit Oom(const Process& process);

  // A size as a share of the card.
  [[nodiscard]] double Share(Bytes bytes) const;
  // Whether it is at least this share of what the process held and asked for.
  [[nodiscard]] bool Matters(Bytes bytes, double share = 0.15) const;
  // The live bytes of the sites in a phase.
  [[nodiscard]] Bytes Live(Phase of) const;
  // The site in a phase that holds the most, or null.
  [[nodiscard]] const Site* Largest(Phase of) const;
  // The request, if it was made at one of these sites' lines.
  [[nodiscard]] Bytes RequestAt(const std::vector<Growth>& sites) const;

  template <typename Test>
  [[nodiscard]] std::vector<Growth> Growing(Test test) const {
    std::vector<Growth> chosen;
    std::ranges::copy_if(growth, std::back_inserter(chosen), test);
    return chosen;
  }

  const Process& process;
  const Failure& failure;
  const Memory& memory;
  const Card card;
  const Phase phase;
  const Steps steps;
  const std::vector<Growth> growth;
};

// Whether any of the user's files on a stack has this text, outside comments and strings.
bool UserCodeHas(const Stack& stack, std::string_view text);

}  // namespace gpuwatch
