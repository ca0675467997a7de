#include "report/source/settings.h"

#include <filesystem>
#include <regex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "report/prose/words.h"
#include "report/source/patches.h"
#include "report/symbols/lexer.h"

namespace gpuwatch {
namespace {

using absl::StrCat;
using Settings = std::vector<Setting>;
using Setter = std::function<Patch(const std::string&)>;

bool IsNumber(std::string_view text) {
  return !text.empty() && text.size() < 10 && std::ranges::all_of(text, absl::ascii_isdigit);
}

Patch Editing(const Frame* file, Position begin, size_t length, std::string text) {
  const Position end = {begin.line, begin.column + static_cast<int>(length)};
  return {Patch::kExpression, std::make_shared<Frame>(*file), {{begin, end, text, file->file}}};
}

Position At(size_t index, size_t column) {
  return {static_cast<int>(index) + 1, static_cast<int>(column)};
}

Patch AddingWords(const Frame* command, size_t before, const std::vector<std::string>& words) {
  return Editing(command, At(before, 0), 0, absl::StrJoin(words, std::string(1, '\0')) + '\0');
}

std::string InFile(const std::string& value) {
  return value == "True" || value == "False" ? absl::AsciiStrToLower(value) : value;
}

// The arguments on a line of a shell script that starts the program, which may be continued.
struct ScriptLine {
  const Frame* file;
  Position begin;
  Position end;
};

std::vector<ScriptLine> LinesThatStart(const Configuration& configuration) {
  static const std::regex kEndOfWords(R"(\s+([12]?>|[<|&#])|;|\s*$)");
  const std::string name = std::filesystem::path(configuration.script).filename();
  std::vector<ScriptLine> found;
  for (const Frame* file : configuration.files) {
    const Source& lines = *file->source;
    for (size_t i = 0; i < lines.size() && file->file.ends_with(".sh") && !name.empty(); ++i) {
      const std::string code = " " + lines[i].substr(0, lines[i].find('#'));
      size_t column = code.find(name, 1);
      // "train.py" is a part of "pretrain.py" too.
      while (column != std::string::npos && !absl::StrContains(" \t/\"'", code[column - 1]))
        column = code.find(name, column + 1);
      if (column-- == std::string::npos) continue;
      const Position begin = At(i, column = std::min(lines[i].find(' ', column), lines[i].size()));
      for (; lines[i].ends_with('\\') && i + 1 < lines.size(); column = 0) ++i;
      std::smatch end;
      std::regex_search(lines[i].begin() + static_cast<int>(column), lines[i].end(), end,
                        kEndOfWords);
      found.push_back({file, begin, At(i, column + end.position())});
    }
  }
  return found;
}

std::vector<std::string> WordsFor(const Option& option, const std::string& value) {
  const auto is_long = [](const std::string& flag) { return flag.starts_with("--"); };
  std::vector words = {*std::ranges::max_element(option.flags, {}, is_long)};
  if (option.takes_value) words.push_back(value);
  return words;
}

// Where the line gives it as a plain number. Another number is changed in proportion.
Patch SetNumberIn(const ScriptLine& line, const Option& option, const std::string& value) {
  static const std::regex kGiven(R"((-[\w.-]+)[ =]+(\d{1,9})(?!\S))");
  for (int number = line.end.line; number >= line.begin.line; --number) {
    const std::string& text = (*line.file->source)[number - 1];
    for (std::sregex_iterator it(text.begin(), text.end(), kGiven), end; it != end; ++it) {
      if (std::ranges::count(option.flags, it->str(1)) == 0) continue;
      const bool scales = IsNumber(value) && IsNumber(option.value) && std::stol(option.value) > 0;
      const std::string own =
          scales ? StrCat(std::max(
                       std::stol(it->str(2)) * std::stol(value) / std::stol(option.value), 1L))
                 : value;
      return Editing(line.file, At(number - 1, it->position(2)), it->length(2), own);
    }
  }
  return {};
}

// Where no line gives it, it is added, since the last one counts. That needs a line that surely
// starts the program, and doesn't only name it.
Patch SetInScript(const std::vector<ScriptLine>& lines, const Option& option,
                  const std::string& value) {
  std::vector<Patch> patches;
  for (const ScriptLine& line : lines) {
    if (Patch patch = SetNumberIn(line, option, value); patch.at) patches.push_back(patch);
  }
  if (!patches.empty() || lines.size() > 1) return python::Together(patches);
  return Editing(lines[0].file, option.goes_first ? lines[0].begin : lines[0].end, 0,
                 " " + absl::StrJoin(WordsFor(option, ShellWord(value)), " "));
}

Patch SetInCommand(const Frame* command, size_t first, const Option& option,
                   const std::string& value) {
  const Source& words = *command->source;
  for (size_t i = words.size(); option.takes_value && i-- > first;) {
    const size_t equals = words[i].find('=');
    if (std::ranges::count(option.flags, words[i].substr(0, equals)) == 0) continue;
    if (equals != std::string::npos)
      return Editing(command, At(i, equals + 1), words[i].size() - equals - 1, value);
    if (i + 1 < words.size() && !words[i + 1].starts_with('-'))
      return Editing(command, At(i + 1, 0), words[i + 1].size(), value);
  }
  return AddingWords(command, option.goes_first ? first : words.size(), WordsFor(option, value));
}

void AddOptions(const Configuration& configuration, Settings& settings) {
  const Frame* command = configuration.command;
  const Source& words = *command->source;
  const auto& arguments = configuration.arguments;
  // A script may have made the parser's words up itself.
  const bool in_command = words.size() > arguments.size() &&
                          (words.size() < 2 || words[1] != "-c") &&
                          std::equal(arguments.rbegin(), arguments.rend(), words.rbegin());
  const auto lines = LinesThatStart(configuration);
  if (lines.empty() && !in_command) return;
  for (const Option& option : configuration.options) {
    settings.push_back(
        {.name = option.name,
         .value = option.value,
         .choices = option.choices,
         .spell = [=](auto& value) { return absl::StrJoin(WordsFor(option, value), " "); },
         .set =
             [=, first = words.size() - arguments.size()](auto& value) {
               return lines.empty() ? SetInCommand(command, first, option, value)
                                    : SetInScript(lines, option, value);
             }});
  }
}

// A word such as `--rows=32` or `rows=32` also shows how to set the rest of the table that has it.
void AddWords(const Configuration& configuration, Settings& settings) {
  static const std::regex kWord(R"(([-+]*)([A-Za-z_][\w.-]*)(=([\w.-]*))?)");
  const Frame* command = configuration.command;
  const Source& words = *command->source;
  std::map<const SettingsTable*, std::string> prefixes;
  for (size_t i = 1; i < words.size(); ++i) {
    std::smatch word;
    if (words[i].size() > 200 || !std::regex_match(words[i], word, kWord)) continue;
    const auto is_its = [&](const Option& option) {
      return std::ranges::count(option.flags, word.str(1) + word.str(2)) > 0;
    };
    const bool is_apart = word.length(1) > 0 && i + 1 < words.size() && IsNumber(words[i + 1]);
    if (std::ranges::any_of(configuration.options, is_its) || (!word[3].matched && !is_apart))
      continue;
    const Position at = word[3].matched ? At(i, word.position(4)) : At(i + 1, 0);
    const std::string value = word[3].matched ? word.str(4) : words[i + 1];
    const std::string start = word[3].matched ? words[i].substr(0, at.column) : words[i] + " ";
    settings.push_back(
        {.name = word.str(2),
         .value = value == "true"    ? "True"
                  : value == "false" ? "False"
                                     : value,
         .spell = [=](auto& given) { return start + given; },
         .set = [=](auto& given) { return Editing(command, at, value.size(), given); }});
    for (const SettingsTable& table : configuration.tables) {
      if (word[3].matched && table.values.contains(word.str(2)))
        prefixes[&table] = word.str(1) == "--" ? "--" : "";
    }
  }
  for (const SettingsTable& table : configuration.tables) {
    if (!table.takes_overrides && !prefixes.contains(&table)) continue;
    for (const auto& [name, value] : table.values) {
      const auto spell = [start = prefixes[&table] + name](auto& given) {
        return absl::StrCat(start, "=", given);
      };
      settings.push_back({.name = name, .value = value, .spell = spell, .set = [=](auto& given) {
                            return AddingWords(command, command->source->size(), {spell(given)});
                          }});
    }
  }
}

// A table with several of a YAML file's keys was read from it, so its other keys can be added.
void AddFile(const Frame* file, const std::vector<SettingsTable>& tables, Settings& settings) {
  static const std::regex kKey(R"(^(\w+):)");
  static const std::regex kPair(
      R"(([A-Za-z_][\w.-]*)["']?[ \t]*(?:[:=][ \t]*["']?([\w-]+)| (\d+))(?![\w./-]))");
  const Source& lines = *file->source;
  const auto add = [&](const std::string& name, const std::string& value, const Setter& set) {
    const auto spell = [=](auto& given) {
      return StrCat(name, ": ", InFile(given), " in ", file->short_file);
    };
    settings.push_back({.name = name, .value = value, .spell = spell, .set = set});
  };
  std::vector<std::string> keys;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string line = lines[i].substr(0, lines[i].find('#'));
    if (std::smatch key; std::regex_search(line, key, kKey)) keys.push_back(key[1]);
    for (std::sregex_iterator it(line.begin(), line.end(), kPair), end; it != end; ++it) {
      const int group = (*it)[2].matched ? 2 : 3;
      const std::string written = it->str(group);
      const Position at = At(i, it->position(group));
      if (absl::StrContains(line, "***")) continue;  // masking has moved the columns
      add(it->str(1),
          absl::StrReplaceAll(written, {{"true", "True"}, {"false", "False"}, {"null", "None"}}),
          [=](auto& given) { return Editing(file, at, written.size(), InFile(given)); });
    }
  }
  for (const SettingsTable& table : tables) {
    const auto has = [&](const std::string& key) { return table.values.contains(key); };
    if (!file->file.ends_with("ml") || std::ranges::count_if(keys, has) < 2) continue;
    for (const auto& [name, value] : table.values) {
      if (std::ranges::count(keys, name) > 0 || absl::StrContains(name, '.')) continue;
      add(name, value, [file, key = name](auto& given) {
        const Position end = At(file->source->size() - 1, file->source->back().size());
        return Editing(file, end, 0, StrCat("\n", key, ": ", InFile(given)));
      });
    }
  }
}

// The name that a constant is given, or nothing.
std::string NameOf(const python::Passage& passage, size_t at) {
  const python::Statement& statement = passage.statement();
  const auto before = [&](size_t count) { return std::string(statement.At(at - count)); };
  if (before(1) == "=" && (statement.At(at + 1) != "," || !AssignmentIn(passage) ||
                           AssignmentIn(passage)->value.first != at)) {
    return before(before(3) == ":" ? 4 : 2);
  }
  if (before(1) == ":" && before(2).size() > 2 && !IsInName(before(2)[0]))
    return before(2).substr(1, before(2).size() - 2);
  if (const auto sides = AssignmentIn(passage)) {
    const auto targets = Split(statement, sides->target, ",");
    const auto values = Split(statement, sides->value, ",");
    const size_t place = std::ranges::find(values, at, &python::Range::first) - values.begin();
    if (targets.size() == values.size() && place < values.size())
      return std::string(statement.At(targets[place].end - 1));
  }
  for (const python::Call& call : CallsIn(passage)) {
    if (call.name().ends_with("Loader") && call.arguments.size() > 1 &&
        call.arguments[1].value.first == at)
      return "batch_size";
  }
  return "";
}

void AddConstants(const python::Passage& passage, Settings& settings) {
  const python::Statement& statement = passage.statement();
  for (size_t at = 1; at < statement.tokens.size(); ++at) {
    const std::string value(statement.At(at));
    const std::string_view next = statement.At(at + 1);
    const bool stands_alone = next.empty() || next == "," || python::Nesting(next) < 0;
    if (!stands_alone || !(IsNumber(value) || value == "True" || value == "False")) continue;
    const std::string name = NameOf(passage, at);
    if (name.empty() || name == "default") continue;
    settings.push_back({.name = name,
                        .value = value,
                        .spell = [=](auto& given) { return absl::StrCat(name, "=", given); },
                        .set =
                            [=](auto& given) {
                              return Replace(passage, {at, at + 1}, given);
                            }});
  }
}

}  // namespace

std::vector<Setting> FindSettings(const Configuration& configuration) {
  Settings settings;
  if (configuration.command) AddOptions(configuration, settings);
  if (configuration.command) AddWords(configuration, settings);
  const size_t in_command = settings.size();
  for (const Frame* file : configuration.files) AddFile(file, configuration.tables, settings);
  const size_t own = settings.size();
  for (const python::Passage& passage : python::PassagesOf(configuration.code))
    AddConstants(passage, settings);

  Settings found;
  std::map<std::string, size_t> first;
  std::map<std::string, int> namesakes;
  for (size_t i = 0; i < settings.size(); ++i) {
    Setting& setting = settings[i];
    const size_t earliest = first.try_emplace(setting.name, i).first->second;
    if (earliest < i && earliest < (i < own ? in_command : own)) continue;
    setting.is_own = i < own;
    setting.is_trainers = std::ranges::count(configuration.of_trainer, setting.name) > 0;
    setting.key = StrCat(setting.name, " ", namesakes[setting.name]++);
    found.push_back(std::move(setting));
  }
  return found;
}

}  // namespace gpuwatch
