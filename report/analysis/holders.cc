#include "report/analysis/holders.h"

#include <map>

#include "report/model/words.h"

namespace gpuwatch {
namespace {

std::string LabelOf(const Site& site) {
  const Frame* library = site.stack->library;
  if (site.layer == Layer::kTensor) return library ? library->function : "";
  return site.api;
}

}  // namespace

std::vector<HoldingLine> HoldersOf(const Memory& memory) {
  std::vector<const Site*> sites;
  for (const Site& site : memory.sites) {
    if (site.live.bytes > 0 && !site.backs_tensors) sites.push_back(&site);
  }
  std::ranges::stable_sort(sites, std::greater(),
                           [](const Site* site) { return site->live.bytes; });
  std::vector<HoldingLine> lines;
  std::map<std::string, size_t> by_place;
  for (const Site* site : sites) {
    const auto [entry, is_new] = by_place.try_emplace(Place(*site->stack), lines.size());
    HoldingLine& line =
        is_new ? lines.emplace_back(HoldingLine{site->stack}) : lines[entry->second];
    const std::string label = LabelOf(*site);
    auto holder = std::ranges::find_if(line.holders, [&](const Holder& other) {
      return other.label == label && other.layer == site->layer;
    });
    if (holder == line.holders.end()) holder = line.holders.insert(holder, {label, site->layer});
    holder->live.bytes += site->live.bytes;
    holder->live.count += site->live.count;
    line.bytes += site->live.bytes;
  }
  for (HoldingLine& line : lines) {
    std::ranges::stable_sort(line.holders, std::greater(),
                             [](const Holder& holder) { return holder.live.bytes; });
  }
  std::ranges::stable_sort(lines, std::greater(), &HoldingLine::bytes);
  return lines;
}

}  // namespace gpuwatch
