#include "report/analysis/outlier.h"

#include <map>

namespace gpuwatch {
namespace {

Bytes PeakOf(const Process& process) {
  Bytes bytes = 0;
  for (const Memory& memory : process.at_peak->ledgers) {
    if (memory.ordinal != Ordinal::kNone) bytes += memory.tensors + memory.other;
  }
  return bytes;
}

}  // namespace

std::optional<Outlier> FindOutlier(const Run& run) {
  // Of a rank and its workers, the largest.
  std::map<int, const Process*> by_rank;
  for (const Process& process : run.processes) {
    const Process*& largest = by_rank[process.rank.value_or(-1)];
    if (!largest || PeakOf(process) > PeakOf(*largest)) largest = &process;
  }
  by_rank.erase(-1);
  std::vector<const Process*> ranks;
  ranks.reserve(by_rank.size());
  for (const auto& [rank, process] : by_rank) ranks.push_back(process);
  if (ranks.size() < 2) return std::nullopt;
  std::ranges::stable_sort(ranks, {}, [](const Process* process) { return PeakOf(*process); });
  const Process& middle = *ranks[(ranks.size() - 1) / 2];
  const Bytes usual = PeakOf(middle);
  const Process& odd = PeakOf(*ranks.back()) - usual >= usual - PeakOf(*ranks.front())
                           ? *ranks.back()
                           : *ranks.front();
  const Bytes difference = PeakOf(odd) - usual;
  if (std::abs(difference) < std::max(usual / 10, 16 * kMiB)) return std::nullopt;

  std::map<const Frame*, Outlier> lines;
  for (const auto& [process, sign] : {std::pair(&odd, 1), {&middle, -1}}) {
    for (const Memory& memory : process->at_peak->ledgers) {
      for (const Site& site : memory.sites) {
        if (site.backs_tensors || memory.ordinal == Ordinal::kNone) continue;
        lines.try_emplace(site.stack->user, Outlier{&odd, site.stack, difference})
            .first->second.at_line += sign * site.live.bytes;
      }
    }
  }
  return std::ranges::max_element(lines, {},
                                  [&](const auto& line) {
                                    return difference > 0 ? line.second.at_line
                                                          : -line.second.at_line;
                                  })
      ->second;
}

}  // namespace gpuwatch
