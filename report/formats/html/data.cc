#include "report/formats/html/data.h"

#include <nlohmann/json.hpp>
#include <set>

#include "report/analysis/forecast.h"
#include "report/analysis/holders.h"
#include "report/analysis/owners.h"
#include "report/formats/html/chart_data.h"
#include "report/formats/html/flame_data.h"
#include "report/formats/text_parts.h"
#include "report/libraries/pools.h"
#include "report/prose/caveats.h"
#include "report/prose/headline.h"
#include "report/prose/spilling.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

using nlohmann::json;

// These keep the page small, however large the run.
constexpr size_t kMostCharted = 8;  // processes
constexpr size_t kMostLines = 8;
constexpr size_t kMostLinesUncharted = 3;
constexpr size_t kMostParts = 4;

json PlaceOf(const Stack& stack) {
  const Frame* via = stack.user ? stack.library : nullptr;
  return {{"place", Place(stack)},
          {"known", !stack.frames.empty()},
          {"source", stack.user ? Excerpt(*stack.user) : ""},
          {"via", via ? Place(*via) + (via->line > 0 ? ", " + via->function : "") : ""}};
}

json ChangeJson(const Frame* frame) {
  if (!frame) return nullptr;
  return {{"place", Place(*frame)}, {"known", true}, {"source", Excerpt(*frame)}, {"via", ""}};
}

std::string Who(const Finding& finding) {
  std::vector<int> ranks;
  for (const Process* process : finding.processes) {
    if (finding.processes.size() == 1) return Name(*process);
    if (!process->rank) return Count(std::ssize(finding.processes), "process", "processes");
    ranks.push_back(*process->rank);
  }
  return ranks.empty() ? "" : "ranks " + Ranges(ranks);
}

json ToJson(const Run& run, const Finding& finding) {
  json fixes = json::array();
  for (const Advice& fix : finding.fixes) {
    fixes.push_back({{"action", fix.action}, {"detail", fix.detail}});
  }
  return {{"cause", IdOf(finding.cause)},
          {"summary", finding.summary},
          {"who", run.processes.size() > 1 ? Who(finding) : ""},
          {"explainsOom", finding.explains_oom},
          {"likely", finding.likely},
          {"at", PlaceOf(*finding.stack)},
          {"change", ChangeJson(finding.change)},
          {"evidence", finding.evidence},
          {"fixes", fixes},
          {"wontHelp", finding.wont_help}};
}

json ToJson(const Card& card) {
  const Breakdown& parts = card.breakdown;
  return {{"total", card.gpu.total},
          {"freeKnown", card.free_known},
          {"blind", card.visibility != Visibility::kFull},
          {"tensors", parts.tensors},
          {"cache", parts.cache},
          {"other_allocations", parts.other_allocations},
          {"contexts", parts.contexts},
          {"other_processes", parts.other_processes},
          {"unexplained", parts.unexplained},
          {"free", parts.free}};
}

json HoldersJson(const Memory& memory, size_t most) {
  json lines = json::array();
  Bytes rest = 0;
  for (const HoldingLine& line : HoldersOf(memory)) {
    if (lines.size() == most) {
      rest += line.bytes;
      continue;
    }
    json parts = json::array();
    for (size_t i = 0; i < std::min(kMostParts, line.holders.size()); ++i) {
      const Holder& holder = line.holders[i];
      if (i > 0 && 100 * holder.live.bytes < line.bytes) break;
      parts.push_back(
          Size(holder.live.bytes) + " in " +
          Count(holder.live.count, holder.layer == Layer::kTensor ? "tensor" : "block") + ": " +
          holder.label);
    }
    lines.push_back({{"bytes", line.bytes}, {"at", PlaceOf(*line.stack)}, {"parts", parts}});
  }
  return {{"lines", lines}, {"rest", rest}};
}

json OwnersJson(const Memory& memory, size_t most) {
  json rows = json::array();
  Bytes rest = 0;
  for (const Owned& owned : memory.owners) {
    if (rows.size() == most || 200 * owned.live.bytes < memory.tensors) {
      rest += owned.live.bytes;
      continue;
    }
    // A model's weights and state are where they belong, and a library's line can't be changed.
    const Frame* change = owned.owner && owned.owner->part == census::ModelPart::kOther
                              ? owned.owner->change
                              : nullptr;
    rows.push_back(
        {{"bytes", owned.live.bytes},
         {"name", NameOf(owned)},
         {"what", Describe(owned)},
         {"change", ChangeJson(change && change->code == Code::kUser ? change : nullptr)}});
  }
  return {{"rows", rows}, {"rest", rest}, {"total", memory.tensors}};
}

// `stacks` is null for a process that gets no charts.
json ToJson(const Process& process, bool is_lead, StackTree* stacks) {
  const View& view = *process.shown;
  json gpus = json::array();
  const auto add = [&](const Memory& memory, const Card* card) {
    json gpu = {{"name", card ? FullName(card->gpu) : "Pinned and managed memory"},
                {"failed", card && process.oom && process.oom->ordinal == card->gpu.ordinal},
                {"card", card ? ToJson(*card) : json()},
                {"owners", OwnersJson(memory, stacks ? kMostLines : kMostLinesUncharted)},
                {"holders", HoldersJson(memory, stacks ? kMostLines : kMostLinesUncharted)}};
    if (stacks) {
      gpu["timeline"] = ChartJson(process, memory, /*every_change=*/is_lead);
      gpu["flame"] = FlameJson(memory, *stacks);
    }
    gpus.push_back(std::move(gpu));
  };
  for (const Card& card : view.cards) {
    // A GPU with only a context has no ledger, and its context is still marked.
    const Memory& memory = view.MemoryOf(card.gpu.ordinal);
    const Memory empty = {.ordinal = card.gpu.ordinal};
    add(memory.ordinal == card.gpu.ordinal ? memory : empty, &card);
  }
  if (const Memory& host = view.MemoryOf(Ordinal::kNone); !host.sites.empty()) add(host, nullptr);
  Page story(/*colour=*/false);
  if (stacks) WriteStory(process, story);
  return {{"name", Name(process)},
          {"capture", process.capture.filename().string()},
          {"failed", process.oom.has_value()},
          {"headline", process.oom ? OomHeadline(process) : UsageHeadline(process)},
          {"moment", MomentOf(process)},
          {"spill", SpillSummary(process)},
          {"caveats", CaveatsOf(process)},
          {"story", story.text()},
          {"gpus", gpus}};
}

// The leading process, and then those of which the most is known.
std::set<const Process*> Charted(const Run& run) {
  std::vector<const Process*> ranked;
  ranked.reserve(run.processes.size());
  for (const Process& process : run.processes) ranked.push_back(&process);
  const Process* lead = &Lead(run);
  std::ranges::stable_sort(ranked, std::greater(), [&](const Process* process) {
    const bool has_history = std::ranges::any_of(
        process->latest->ledgers, [](const Memory& memory) { return !memory.recent.empty(); });
    return std::tuple(process == lead, has_history, process->oom.has_value());
  });
  return {ranked.begin(), ranked.begin() + std::min(ranked.size(), kMostCharted)};
}

}  // namespace

std::string PageData(const Run& run) {
  const Process& lead = Lead(run);
  json data = {{"lead", &lead - run.processes.data()},
               {"simulated", lead.simulation.has_value()},
               {"skipped", run.damaged},
               {"findings", json::array()}};
  const Pool& pool =
      PoolOf(lead.shown->cards.empty()
                 ? Client::kPyTorch
                 : lead.shown->MemoryOf(lead.shown->cards[0].gpu.ordinal).pool_client);
  data["pool"] = {{"tensors", pool.tensors()}, {"idle", pool.idle}};
  if (lead.oom)
    data["oom"] = {{"at", PlaceOf(*lead.oom->stack)},
                   {"short", Shortfall(lead)},
                   {"request", DescribeRequest(lead)}};
  if (const auto forecast = ForecastOf(lead)) data["forecast"] = Describe(*forecast);
  for (const Finding& finding : run.findings) data["findings"].push_back(ToJson(run, finding));
  StackTree stacks;
  const std::set<const Process*> charted = Charted(run);
  for (const Process& process : run.processes) {
    data["processes"].push_back(
        ToJson(process, &process == &lead, charted.contains(&process) ? &stacks : nullptr));
  }
  data["frames"] = std::move(stacks.frames);
  data["nodes"] = std::move(stacks.nodes);
  return data.dump(-1, ' ', true, json::error_handler_t::replace);
}

}  // namespace gpuwatch
