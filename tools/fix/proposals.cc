#include "tools/fix/proposals.h"

#include <unistd.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "report/advice/advice.h"
#include "report/advice/places.h"
#include "report/nvml/host.h"
#include "tools/fix/candidates.h"
#include "tools/trial/trial.h"
#include "tools/trial/verdict.h"

namespace gpuwatch {

NLOHMANN_JSON_SERIALIZE_ENUM(Effect, {{Effect::kChangesResults, "changes-results"},
                                      {Effect::kSame, "same"},
                                      {Effect::kRounding, "rounding"}})

namespace fix {

NLOHMANN_JSON_SERIALIZE_ENUM(Change::Kind, {{Change::kKnown, ""},
                                            {Change::kSize, "size"},
                                            {Change::kSplit, "split"},
                                            {Change::kReserve, "reserve"},
                                            {Change::kSwitch, "switch"}})

namespace {

using nlohmann::json;

// The layer gives the proposer this file, which is nowhere on the disk.
constexpr char kRequestFile[] = "/gpuwatch-request.json";

bool IsUsers(const Frame* frame) { return frame && frame->code == Code::kUser && !frame->native; }

json PlaceOf(const Frame* frame) {
  return IsUsers(frame) ? json::array({frame->file, frame->line}) : json();
}

// The bytes that each of the user's lines has made in this step, with the calls on it.
json HeldByLine(const Facts& facts) {
  std::map<std::pair<std::string, int>, Bytes> held;
  for (const capture::Block* block : facts.BlocksOfStep()) {
    std::set<std::pair<std::string, int>> lines;
    for (const Frame* frame : facts.memory.sites[block->site].stack->frames) {
      if (IsUsers(frame)) lines.emplace(frame->file, frame->line);
    }
    for (const auto& line : lines) held[line] += block->bytes;
  }
  json rows = json::array();
  for (const auto& [line, bytes] : held) rows.push_back({line.first, line.second, bytes});
  return rows;
}

json PilesOf(const Situation& situation, const Facts& facts) {
  json piles = json::array();
  const auto add = [&](const census::Owner& owner, bool outlasts_evaluation) {
    piles.push_back({{"path", owner.path},
                     {"change", PlaceOf(owner.change)},
                     {"emptied_by", owner.emptied_by},
                     {"has_graph", owner.through == census::Through::kGraph},
                     {"is_cache", owner.origin == census::Origin::kCache},
                     {"is_of_models", owner.part != census::ModelPart::kOther},
                     {"outlasts_evaluation", outlasts_evaluation}});
  };
  for (const Pile& pile : facts.piles) {
    if (pile.owner && pile.owner->origin != census::Origin::kCycle &&
        facts.Matters(pile.bytes, 0.03)) {
      add(*pile.owner, pile.outlasts_evaluation);
    }
  }
  for (const Finding* finding : situation.findings) {
    for (const Owned& owned : facts.memory.owners) {
      if (finding->cause == Cause::kUnusedModel && owned.owner &&
          owned.owner->path == finding->owner) {
        add(*owned.owner, false);
      }
    }
  }
  return piles;
}

// Those that the host has room for, with a copy.
json LargeModelsOf(const Facts& facts) {
  json models = json::array();
  for (const census::Model& model : facts.census->models) {
    if (facts.Matters(model.bytes) && 2 * model.bytes < HostMemoryFree(getpid())) {
      models.push_back(
          {{"names", model.names}, {"bytes", model.bytes}, {"running", model.running}});
    }
  }
  return models;
}

void AddSizes(const Situation& situation, const Facts& facts, json& all) {
  const bool reserves =
      std::ranges::count(situation.findings, Cause::kPreallocation, &Finding::cause) > 0;
  std::map<std::string, std::set<int64_t>> sizes;
  const auto add = [&](const char* name, const Shape& shape) {
    sizes[name].insert(shape.sizes.begin(), shape.sizes.end());
  };
  if (facts.now.shape) add("sizes", *facts.now.shape);
  for (const capture::Block& block : facts.memory.blocks) {
    const auto [owner, shape] = OwnerOf(facts.memory, block);
    if (!owner || !shape) continue;
    if (owner->part != census::ModelPart::kOther) {
      add("weight_sizes", *shape);
    } else if (facts.Matters(block.bytes, 0.002)) {
      add(reserves && owner->model ? "spare_sizes" : "sizes", *shape);
    }
  }
  for (const auto& [name, values] : sizes) all[name] = values;
}

void AddFacts(const Situation& situation, const Facts& facts, json& all) {
  for (const Frame* frame : facts.now.stack->frames) {
    if (IsUsers(frame)) all["stack"].push_back(PlaceOf(frame));
  }
  AddSizes(situation, facts, all);
  const Program& program = facts.program;
  const auto loading = LoadingCall(facts);
  const Blocks weights = facts.BlocksWith(Role::kWeights);
  all.update({{"held", HeldByLine(facts)},
              {"step_bytes", Total(facts.BlocksOfStep())},
              {"piles", PilesOf(situation, facts)},
              {"has_bfloat16", HasBfloat16(facts)},
              {"is_32_bit", program.is_32_bit.value_or(true)},
              {"request_bytes", facts.now.requested},
              {"request_shape", facts.now.shape.value_or(Shape{}).sizes},
              {"asks_for_buffer", KindOfRequest(facts) == RequestKind::kBuffer},
              {"mixes_examples", program.model_classes.Has(Tag::kBatchNorm) ||
                                     program.model_classes.Has(Tag::kLossAcrossBatch)},
              {"weights_line", PlaceOf(facts.MainStack(weights)->user)}});
  if (loading && IsUsers(loading->passage.file)) {
    all["loading_line"] = {loading->passage.file->file, loading->passage.statement().line()};
  }
  if (facts.framework == Framework::kTrainer) {
    all["accumulates_by"] = json::array({program.arguments_class, "gradient_accumulation_steps"});
  } else if (facts.framework == Framework::kLightning) {
    all["accumulates_by"] = json::array({"Trainer", "accumulate_grad_batches"});
  }
  if (!facts.census) return;
  all["large_models"] = LargeModelsOf(facts);
  all["graph"] = PlaceOf(facts.census->switches.graph);
  all["create_graph"] = PlaceOf(facts.census->switches.create_graph);
  if (const auto& input = facts.census->call.input_shape; !input.empty()) all["rows"] = input[0];
}

json RequestOf(const Situation& situation, const std::vector<Advice>& advice) {
  const Bytes left = trial::SafeShare(situation.room) - situation.Fixed();
  json facts = {{"is_short", situation.is_short},
                {"leaks", situation.leaks},
                {"trains", situation.conduct.backwards > 0},
                {"trains_most_weights", situation.TrainsMostWeights()},
                {"needs", situation.needs},
                {"has_several_gpus", situation.furthest.gpus.size() > 1},
                {"gap", situation.Gap()},
                {"weight_bytes", situation.Part(Role::kWeights)},
                {"kv_cache_bytes", situation.Part(Role::kKvCache)},
                {"step_bytes_at_peak", situation.OfStep()},
                {"share", static_cast<double>(left) / static_cast<double>(situation.OfStep())},
                {"findings", json::object()}};
  if (!situation.facts.empty()) AddFacts(situation, *situation.facts.front(), facts);
  for (const Finding* finding : situation.findings) {
    const auto fix =
        std::ranges::find_if(finding->fixes, [](auto& one) { return !one.environment.empty(); });
    facts["findings"].emplace(
        IdOf(finding->cause),
        json{{"line", PlaceOf(finding->stack->user)},
             {"environment", fix == finding->fixes.end() ? json() : json(fix->environment)}});
  }
  for (const Advice& fix : advice) {
    if (fix.keywords.empty()) continue;
    const Change change = ChangeOf(fix);
    json fields = {{"title", change.title}, {"key", change.key},         {"effect", change.effect},
                   {"cost", change.cost},   {"package", change.package}, {"waste", change.waste}};
    if (change.frees) fields["frees"] = *change.frees;
    facts["wishes"].push_back({{"keywords", fix.keywords}, {"change", fields}});
  }
  const json conduct = json::parse(situation.conduct.note);
  json parser = conduct;
  for (const auto& [pid, note] : situation.furthest.seen.conduct) {
    if (parser["options"].empty()) parser = json::parse(note);
  }
  return {{"facts", facts},
          {"conduct", conduct},
          {"parser", parser["options"].empty() ? conduct : parser}};
}

Change ChangeFrom(const json& proposal) {
  Change change = {.title = proposal.at("title"),
                   .key = proposal.at("key"),
                   .kind = proposal.value("kind", Change::kKnown),
                   .effect = proposal.at("effect"),
                   .cost = proposal.value("cost", ""),
                   .condition = proposal.value("condition", ""),
                   .package = proposal.value("package", ""),
                   .waste = proposal.value("waste", false),
                   .is_unknown = proposal.value("is_unknown", false),
                   .is_slow = proposal.value("is_slow", false),
                   .last_resort = proposal.value("last_resort", false)};
  if (proposal.contains("frees")) change.frees = proposal["frees"].get<Bytes>();
  if (proposal.contains("environment")) proposal["environment"].get_to(change.environment);
  for (const json& edit : proposal.at("edits")) {
    const auto bytes = edit.at(3).get<std::vector<uint8_t>>();
    change.edits.push_back({edit.at(0), edit.at(1), edit.at(2), {bytes.begin(), bytes.end()}});
  }
  return change;
}

}  // namespace

std::vector<Change> ProposalsFor(const Situation& situation, const std::vector<Advice>& advice) {
  constexpr int kMostMillis = 60'000;
  if (!situation.IsOfPyTorch()) return {};
  std::optional alterations = situation.draft.Alterations();
  alterations->files[kRequestFile] =
      RequestOf(situation, advice).dump(-1, ' ', false, json::error_handler_t::replace);
  Command command = {situation.conduct.python,
                     "-I",
                     "-S",
                     "-Wignore",
                     "-c",
                     "import _gpuwatch_trial.propose.proposer",
                     kRequestFile};
  std::ranges::copy(situation.draft.CommandWords(), std::back_inserter(command));
  const trial::Input input(/*reads_terminal=*/false);
  trial::Supervisor supervisor(command, trial::Roomy({}), {false, input, "", 0, alterations});
  supervisor.Wait(kMostMillis);
  std::vector<std::string> lines = LinesOf(ReadBytes(supervisor.output()).value_or("\n"));
  const json proposals = json::parse(lines.back(), nullptr, /*allow_exceptions=*/false);
  std::vector<Change> changes;
  if (proposals.is_array()) {
    std::ranges::transform(proposals, std::back_inserter(changes), ChangeFrom);
    lines.pop_back();
  }
  if (!lines.empty() && trial::Interruption() == 0) {
    std::cerr << "gpuwatch: some kinds of edit won't be tried, because of a fault of its own:\n";
    for (const std::string& line : lines)
      std::cerr << Printable(line.substr(0, line.size() - 1)) << "\n";
  }
  return changes;
}

}  // namespace fix
}  // namespace gpuwatch
