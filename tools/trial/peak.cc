#include "tools/trial/peak.h"

#include <deque>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/analysis/blocks.h"
#include "report/analysis/facts.h"
#include "report/analysis/roles.h"
#include "report/causes/diagnosis.h"
#include "report/formats/text_parts.h"
#include "report/prose/words.h"

namespace gpuwatch::trial {
namespace {

// Keeps the run and the frames alive together, because the findings hold pointers into both.
struct Studied {
  Run run;
  std::deque<Frame> lines;  // those of ProcessReads
};

// Makes a frame for a line that read a tensor. The capture has frames only for lines that
// allocated, so the source text is borrowed from any frame of the same file.
Frame FrameAt(const std::string& file, int line, const std::string& function, const View& view) {
  Frame frame = {.file = file, .short_file = std::filesystem::path(file).filename()};
  for (const Memory& memory : view.ledgers) {
    for (const Site& site : memory.sites) {
      const Frame* other = site.stack->Find([&](const Frame& one) { return one.file == file; });
      if (other) frame = {.file = file, .short_file = other->short_file, .source = other->source};
    }
  }
  frame.line = line;
  frame.function = frame.qualified_name = function;
  return frame;
}

const census::Model* ModelOf(const Memory& memory, const capture::Block& block) {
  const census::Owner* owner = OwnerOf(memory, block).owner;
  return owner && RoleOf(memory, block) == Role::kWeights ? owner->model : nullptr;
}

// Marks the weights and the optimizer's state of working models as in use. In a run's last step
// they are never read again, so they would look dead, though they are no waste. Weights that were
// read lately stay dead only if all of their model is, and the run goes on without it.
void SpareWorkingModels(const ProcessReads& reads, const Memory& memory,
                        std::map<uint64_t, BlockLife>& lives) {
  std::set<const census::Model*> working;
  for (const capture::Block& block : memory.blocks) {
    const auto life = lives.find(block.address);
    if (life != lives.end() && life->second.state == Lifetime::kInUse) {
      working.insert(ModelOf(memory, block));
    }
  }
  working.erase(nullptr);
  const bool goes_on = !working.empty() || 4 * (reads.end - reads.time) >= reads.end;
  for (const capture::Block& block : memory.blocks) {
    const auto life = lives.find(block.address);
    if (life == lives.end() || life->second.long_unread) continue;
    const Role role = RoleOf(memory, block);
    const census::Model* model = ModelOf(memory, block);
    if (role == Role::kOptimizerState ||
        (role == Role::kWeights && (!model || working.contains(model) || !goes_on))) {
      life->second.state = Lifetime::kInUse;
    }
  }
}

void AddLifetimes(const ProcessReads& reads, const std::deque<Frame>& lines, Memory& memory) {
  auto lives = LivesOf(reads);
  SpareWorkingModels(reads, memory, lives);
  for (const capture::Block& block : memory.blocks) {
    Lifetime& lifetime = memory.lifetimes.emplace_back();
    const auto found = lives.find(block.address);
    // Two kinds of block get no lifetime. cuBLAS reads its workspace without any operator, so it
    // would look dead. A segment has the address of its first tensor, and would be mistaken for it.
    if (found == lives.end() || memory.sites[block.site].backs_tensors ||
        IsWorkspace(memory, block)) {
      continue;
    }
    const BlockLife& life = found->second;
    lifetime.state = life.state;
    if (life.reads->line > 0) lifetime.last_read = &lines.at(life.reads->line - 1);
  }
}

void AddUnread(const Memory& memory, Peak& peak) {
  std::map<std::tuple<std::string, std::string, Lifetime::State>, std::pair<Unread, Bytes>> all;
  for (size_t i = 0; i < memory.blocks.size(); ++i) {
    const capture::Block& block = memory.blocks[i];
    const auto& [state, last_read] = memory.lifetimes[i];
    if (state != Lifetime::kDead && state != Lifetime::kIdle) continue;
    (state == Lifetime::kDead ? peak.dead : peak.idle) += block.bytes;
    const census::Owner* owner = OwnerOf(memory, block).owner;
    const std::string name = owner ? owner->path : "";
    const std::string made_at = Place(*memory.sites[block.site].stack);
    auto& [unread, largest] = all[{name, name.empty() ? made_at : owner->scope, state}];
    // A variable may hold many blocks. The lines that are shown are those of its largest.
    if (block.bytes > largest) {
      unread = {name, state, unread.bytes, last_read ? Place(*last_read) : "", made_at};
      largest = block.bytes;
    }
    unread.bytes += block.bytes;
  }
  for (const auto& [key, entry] : all) peak.unread.push_back(entry.first);
  std::ranges::stable_sort(peak.unread, std::greater(), &Unread::bytes);
}

std::string Describe(const Unread& unread) {
  return absl::StrCat(
      unread.state == Lifetime::kDead ? "dead" : "idle", ": ",
      unread.owner.empty() ? "tensors with no name" : "`" + unread.owner + "`",
      unread.last_read.empty()
          ? absl::StrCat(", made at ", unread.made_at,
                         unread.state == Lifetime::kDead ? " and never read" : " and not read yet")
          : ", last read at " + unread.last_read);
}

void WriteUnread(const Peak& peak, const std::string& when, Page& page) {
  constexpr size_t kMostLines = 5;
  const Bytes least = peak.in_use / 50;
  if (peak.dead + peak.idle < least) {
    page.Line().Wrap(absl::StrCat(when, ", hardly any memory was dead or idle."), 0);
    return;
  }
  page.Line().Line(absl::StrCat(when, ", ", Size(peak.dead + peak.idle), " of ", Size(peak.in_use),
                                " was not in use"),
                   Page::kBold);
  for (size_t i = 0; i < std::min(peak.unread.size(), kMostLines); ++i) {
    const Unread& unread = peak.unread[i];
    if (i > 0 && unread.bytes < least) break;
    page.Add(absl::StrFormat("%10s  ", Size(unread.bytes))).Wrap(Describe(unread), 12);
  }
  page.Wrap("No PyTorch operator reads dead memory again. Idle memory waits for most of the run.",
            0);
}

}  // namespace

std::optional<Peak> StudyPeak(Run run, const ProcessReads& reads, std::optional<Bytes> room,
                              Bytes shortfall) {
  std::erase_if(run.processes, [&](const Process& one) { return one.pid != reads.pid; });
  if (run.processes.empty() || !run.processes.front().latest->census) return std::nullopt;
  const auto studied = std::make_shared<Studied>(Studied{std::move(run)});
  Process& process = studied->run.processes.front();
  View view = *process.latest;
  for (const auto& [file, line, function] : reads.lines) {
    studied->lines.push_back(FrameAt(file, line, function, view));
  }
  Memory& memory = *std::ranges::max_element(view.ledgers, {}, &Memory::tensors);
  AddLifetimes(reads, studied->lines, memory);
  Peak peak = {.in_use = memory.tensors + memory.other,
               .ordinal = memory.ordinal,
               .shortfall = shortfall,
               .has_lifetimes = !reads.blocks.empty()};
  AddUnread(memory, peak);

  // The trial may have run on a roomy card. Put in the size of the card that the user asked about,
  // so that the advice suits that one.
  const Ordinal ordinal = memory.ordinal;
  for (Card& card : view.cards) {
    if (!room || card.gpu.ordinal != ordinal) continue;
    card.free_known = true;
    card.breakdown.free = std::max<Bytes>(*room - memory.footprint(), 0);
    card.gpu.total = *room + card.breakdown.contexts;
  }
  process.shown = process.latest = WithFacts(std::move(view));
  studied->run.findings = Explain(process, *process.latest, ordinal, shortfall);
  peak.run = {studied, &studied->run};
  return peak;
}

void WritePeak(const Peak& peak, Bytes true_peak, Page& page) {
  constexpr size_t kMostFindings = 2;
  if (peak.has_lifetimes) {
    WriteUnread(peak, IsAtPeak(peak, true_peak) ? "At its peak" : "Where memory ran out", page);
  }
  const std::vector<Finding>& findings = peak.run->findings;
  for (size_t i = 0; i < std::min(findings.size(), kMostFindings); ++i) {
    WriteFinding(*peak.run, findings[i], i == 0 ? "Why: " : "Also: ", page.Gap());
  }
}

}  // namespace gpuwatch::trial
