// The moves that turn one of the program's own switches.
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "report/advice/advice.h"
#include "report/libraries/names.h"

namespace gpuwatch {
namespace {

// Up to this many switches whose names say nothing are all tried.
constexpr size_t kMostBlind = 4;

bool IsSwitch(const Setting& setting) {
  return setting.value == "True" || setting.value == "False";
}

Advice SetTo(const Setting& setting, const std::string& value, Effect effect) {
  return Advice{.action = setting.spell(value),
                .effect = effect,
                .patch = setting.set(value),
                .key = setting.key,
                .guess = Advice::kSwitch,
                .is_own = setting.is_own}
      .If(!value.empty() && value != setting.value);
}

// How this setting would spell 16 bits. Empty if it has them already, or can't on this card.
std::string SixteenBits(const Facts& facts, const Setting& setting) {
  const bool bfloat16 = HasBfloat16(facts);
  if (IsSwitch(setting)) return bfloat16 || !absl::StrContains(setting.name, "bf16") ? "True" : "";
  if (absl::StrContains(setting.value, "16") || setting.value == "half") return "";
  for (std::string word :
       {"bf16", "bfloat16", "bf16-mixed", "fp16", "float16", "half", "16-mixed", "16"}) {
    if (std::ranges::count(setting.choices, word) > 0 && (bfloat16 || !word.starts_with('b')))
      return word;
  }
  if (!setting.choices.empty()) return "";
  if (setting.value == "32") return bfloat16 ? "bf16-mixed" : "16-mixed";
  const bool is_short = setting.value == "fp32" || setting.value == "no";
  return is_short ? (bfloat16 ? "bf16" : "fp16") : HalfType(facts).substr(sizeof("torch"));
}

// The value that saves memory, or nothing if the setting has none.
std::string SavingValue(const Facts& facts, const Setting& setting, Knob knob) {
  if (knob == Knob::kMixedPrecision || knob == Knob::kTypeOfWeights)
    return SixteenBits(facts, setting);
  if (knob == Knob::kQuantisation && setting.value == "None") return "4";
  return !IsSwitch(setting) ? "" : knob == Knob::kExtraOutput ? "False" : "True";
}

Advice ByName(const Facts& facts, const Setting& setting) {
  const Hindsight& run = *facts.hindsight;
  const Bytes weights = run.Part(Role::kWeights);
  const bool is_32_bit = (facts.program.is_32_bit.has_value() || facts.IsLoading()) &&
                         facts.Is32Bit(/*otherwise=*/false);
  const Knob knob = setting.is_trainers ? Knob::kOther : KnobOf(setting.name);
  Advice fix = SetTo(setting, SavingValue(facts, setting, knob), kRounding);
  if (knob == Knob::kSmallOptimizer || knob == Knob::kQuantisation) fix.package = "bitsandbytes";
  if (absl::StrContains(setting.name, "xformers")) fix.package = "xformers";
  switch (knob) {
    case Knob::kCheckpointing:
      fix.effect = kSame;
      return std::move(fix).Costing(kCheckpointingCost).Freeing(run.OfStep()).If(run.trains);
    case Knob::kSmallOptimizer:
      return std::move(fix).Freeing(FreedByEightBits(run));
    case Knob::kQuantisation:
      fix.effect = kChangesResults;
      return std::move(fix)
          .Costing("The model loses some accuracy.")
          .Freeing(weights / 8 * (is_32_bit ? 7 : 6))
          .If(!run.trains_most_weights);
    case Knob::kMixedPrecision:
      // The models that aren't trained are often cast too.
      return std::move(fix).Freeing(run.OfStep() / 2 + weights / 8).If(!run.has_16_bits);
    case Knob::kTypeOfWeights:
      fix.last_resort = run.trains_most_weights;
      return std::move(fix)
          .Freeing(run.needs / 2)
          .If(is_32_bit && (HasBfloat16(facts) || !run.trains_most_weights));
    default:
      fix.effect = kUnknown;
      return std::move(fix).If(knob == Knob::kExtraOutput || knob == Knob::kSaving);
  }
}

// Whether its name is a longer form of another's, such as `export_batch_size` beside `batch_size`.
// The plain one is then the one for training.
bool IsForAnotherPart(const Setting& setting, const std::vector<Setting>& all) {
  return std::ranges::any_of(all, [&](const Setting& plain) {
    return plain.is_own && setting.name.ends_with("_" + plain.name) &&
           KnobOf(plain.name) != Knob::kOther && KnobOf(plain.name) == KnobOf(setting.name);
  });
}

// The names in the statements that are running, and in the heads of the blocks around them.
// A switch that stands around the whole of a model in training only chooses how that is called.
std::set<std::string_view> NamesOfGuards(const Facts& facts) {
  const Stack& stack = *facts.now.stack;
  const size_t outside = facts.hindsight->trains ? CallersOfModel(stack).size() : 0;
  std::set<std::string_view> names;
  for (const Frame* frame : std::span(stack.frames).first(stack.frames.size() - outside)) {
    for (auto passage = python::PassageAt(frame); passage; passage = passage->Parent()) {
      auto guard = passage;
      while (guard->index > 0 &&
             (guard->statement().At(0) == "else" || guard->statement().At(0) == "elif" ||
              guard->statement().indent() > passage->statement().indent()))
        --guard->index;
      if (!guard->statement().Mentions("if")) continue;
      for (const python::Token& token : guard->statement().tokens) names.insert(token.text);
    }
  }
  return names;
}

// For the functions that are running, each parameter that has been left at True or False.
AdviceList OfRunningFunctions(const Stack& stack) {
  AdviceList fixes;
  const Frame* inner = nullptr;
  for (const Frame* frame : stack.frames) {
    const auto passage =
        frame->source ? python::PassageAt(std::exchange(inner, frame)) : std::nullopt;
    const auto head = passage ? passage->Function() : std::nullopt;
    const auto call =
        head ? python::CallAt(frame, {std::string(head->statement().At(1))}) : std::nullopt;
    if (!call) continue;
    const python::Statement& def = head->statement();
    auto parameters = Split(def, {3, Partner(def, 2)}, ",");
    const size_t given = std::ranges::count(call->arguments, "", &python::Argument::keyword);
    for (size_t i = given + (def.At(3) == "self"); i < parameters.size(); ++i) {
      const std::string name(def.At(parameters[i].first));
      const std::string_view value = def.At(parameters[i].end - 1);
      if ((value != "True" && value != "False") || call->Keyword(name)) continue;
      fixes.push_back(
          WithKeywords("", call, {{name, value == "True" ? "False" : "True"}}, "", kUnknown));
      fixes.back().guess = Advice::kSwitch;
    }
  }
  return fixes;
}

// Options are listed as they are typed, and keys with commas between them.
void AddSetting(std::string& action, const std::string& more) {
  if (!action.empty()) action += action.starts_with('-') ? " " : ", ";
  action += more;
}

}  // namespace

AdviceList Switches(const Facts& facts) {
  AdviceList fixes = OfRunningFunctions(*facts.now.stack);
  const bool has_parameters = !fixes.empty();
  const auto guards = NamesOfGuards(facts);
  AdviceList blind;
  for (const Setting& setting : facts.hindsight->settings) {
    if (IsForAnotherPart(setting, facts.hindsight->settings)) continue;
    if (Advice fix = ByName(facts, setting); fix.applies) {
      fixes.push_back(std::move(fix));
    } else if (KnobOf(setting.name) == Knob::kMixedPrecision) {
      continue;
    } else if (IsSwitch(setting) && guards.contains(setting.name) && !has_parameters) {
      fixes.push_back(SetTo(setting, setting.value == "True" ? "False" : "True", kUnknown));
    } else if (setting.is_own && !setting.is_trainers && setting.value == "False") {
      blind.push_back(SetTo(setting, "True", kChangesResults));
    }
  }
  const Hindsight& run = *facts.hindsight;
  if (blind.size() <= kMostBlind && run.Matters(run.OfStep())) Append(fixes, blind);
  return fixes;
}

AdviceList Guards(const Facts& facts) {
  const auto guards = NamesOfGuards(facts);
  AdviceList fixes = OfRunningFunctions(*facts.now.stack);
  for (Advice& fix : fixes) {
    fix.detail = "since that switch of the program's decides whether this line runs";
    fix.applies = guards.contains(fix.keywords[0].first);
  }
  return fixes;
}

std::optional<Setting> OwnSetting(const Facts& facts, Knob knob, int64_t value) {
  if (facts.hindsight->peak) return std::nullopt;
  std::vector<Setting> all;
  for (const auto& [name, now] : facts.program.own_settings) {
    const Setting setting = {.name = name, .value = now, .is_own = true};
    if (KnobOf(name) == knob && (value <= 0 || NumberOf(setting) == value)) all.push_back(setting);
  }
  const auto setting =
      std::ranges::find_if(all, [&](const Setting& it) { return !IsForAnotherPart(it, all); });
  if (setting == all.end()) return std::nullopt;
  // The parser is gone by now, but the source may show how it spells the option.
  std::string flag;
  for (const python::Passage& passage : python::PassagesOf(facts.Files())) {
    for (const python::Token& token : passage.statement().tokens) {
      const std::string word(token.text.substr(1, token.text.size() - 2));
      if (word.starts_with("--") &&
          absl::StrReplaceAll(word.substr(2), {{"-", "_"}}) == setting->name)
        flag = word;
    }
  }
  const std::string key = (facts.program.settings_take_dashes ? "--" : "") + setting->name;
  setting->spell = [flag, key](const std::string& given) {
    return flag.empty() ? key + "=" + given : given == "True" ? flag : flag + " " + given;
  };
  return *setting;
}

Advice OrOwnSetting(const Facts& facts, Knob knob, Advice advice) {
  const auto setting = OwnSetting(facts, knob);
  const std::string value = setting ? SavingValue(facts, *setting, knob) : "";
  if (value.empty() || value == setting->value) return advice;
  // Trainer's arguments look like settings, but here the user's own line makes them.
  if (facts.framework == Framework::kTrainer && !advice.IsProse()) return advice;
  advice.patch = {};
  advice.action = setting->spell(value);
  const size_t clause = advice.detail.find("which ");
  advice.detail =
      kAmongSettings + (clause == std::string::npos ? "" : ", " + advice.detail.substr(clause));
  return advice;
}

void UseOwnSettings(const std::vector<Setting>& settings, Advice& advice) {
  std::vector<Patch> patches;
  std::string action;
  for (const auto& [name, code] : advice.keywords) {
    const auto setting = std::ranges::find(settings, name, &Setting::name);
    if (setting == settings.end() || !setting->is_own) return;
    const std::string value = code.starts_with('{')
                                  ? absl::StrReplaceAll(code, {{"False", "false"}})
                                  : absl::StrReplaceAll(code, {{"\"", ""}, {"torch.", ""}});
    patches.push_back(setting->set(value));
    AddSetting(action, setting->spell(value));
    if (patches.size() == 1) advice.key = setting->key;
  }
  if (patches.empty()) return;
  advice.action = action;
  advice.patch = python::Together(patches);
  advice.is_own = true;
}

AdviceList SettingsTogether(const AdviceList& changes, Bytes gap) {
  AdviceList switches;
  std::ranges::copy_if(changes, std::back_inserter(switches), [&](const Advice& change) {
    const bool is_new = std::ranges::count(switches, change.key, &Advice::key) == 0;
    return change.is_own && change.guess == Advice::kSwitch && change.frees > 0 && is_new &&
           !change.last_resort && change.effect <= kRounding;
  });
  const auto is_enough = [&](const Advice& change) { return change.frees >= gap; };
  if (switches.size() < 2 || std::ranges::any_of(switches, is_enough)) return {};
  std::ranges::stable_sort(switches, std::greater(), &Advice::frees);
  Advice all = switches.front();
  for (size_t i = 1; i < switches.size() && !is_enough(all); ++i) {
    const Advice& more = switches[i];
    AddSetting(all.action, more.action);
    absl::StrAppend(&all.cost, all.cost.empty() || more.cost.empty() ? "" : " ", more.cost);
    all.key = all.action;
    all.effect = std::max(all.effect, more.effect);
    all.package = std::max(all.package, more.package);
    all.patch = python::Together({all.patch, more.patch});
    *all.frees += *more.frees;
  }
  return is_enough(all) ? AdviceList{all} : AdviceList{};
}

}  // namespace gpuwatch
