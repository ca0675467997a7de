#include "report/source/patches.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace gpuwatch::python {
namespace {

Edit Insertion(Position at, std::string text) { return {at, at, std::move(text)}; }

// The patch's new text may use a module that the file hasn't imported.
void AddImports(const Passage& passage, std::vector<Edit>& edits) {
  const std::vector<Statement>& all = *passage.statements;
  const auto first = std::ranges::find_if(all, [](const Statement& one) {
    return one.indent() == 0 && one.Mentions("import") && !one.Mentions("__future__");
  });
  for (const std::string module : {"bitsandbytes", "gc", "os", "torch"}) {
    const auto uses = [&](const Edit& edit) { return absl::StrContains(edit.text, module + "."); };
    const auto imports = [&](const Statement& one) {
      for (size_t at = 1; one.At(0) == "import" && at < one.tokens.size(); ++at) {
        size_t end = at + 1;
        while (one.At(end) == ".") end += 2;
        if (one.At(at) == module && one.At(at - 1) != "." && one.At(end) != "as") return true;
      }
      return false;
    };
    // In a notebook, the statement may have the module from an earlier cell.
    if (passage.statement().Mentions(module)) continue;
    if (std::ranges::none_of(edits, uses) || std::ranges::any_of(all, imports)) continue;
    const int line =
        std::min((first == all.end() ? all.front() : *first).line(), passage.statement().line());
    edits.insert(edits.begin(), Insertion({line, 0}, "import " + module + "\n"));
  }
}

Patch Made(Patch::Kind kind, const Passage& passage, std::vector<Edit> edits, int line = 0) {
  const Statement& statement = passage.statement();
  // Masking a credential moves the columns after it.
  for (int number = statement.line(); number <= statement.last_line(); ++number) {
    if (absl::StrContains((*passage.file->source)[number - 1], "***")) return {};
  }
  AddImports(passage, edits);
  std::ranges::stable_sort(edits, {}, &Edit::begin);
  auto at = std::make_shared<Frame>(*passage.file);
  at->line = line > 0 ? line : statement.line();
  at->function = "<module>";
  for (auto head = passage.Parent(); head && at->function == "<module>"; head = head->Parent()) {
    const size_t def = head->statement().At(0) == "async" ? 1 : 0;
    if (head->statement().At(def) == "def") at->function = head->statement().At(def + 1);
  }
  return {kind, std::move(at), std::move(edits)};
}

Edit Replacement(const Passage& passage, Range range, std::string text) {
  const auto& tokens = passage.statement().tokens;
  return {tokens[range.first].begin, tokens[range.end - 1].end, std::move(text)};
}

std::string IndentOf(const Passage& passage) {
  const Statement& statement = passage.statement();
  return (*passage.file->source)[statement.line() - 1].substr(0, statement.indent());
}

std::string Indented(const Passage& passage, const std::string& lines) {
  std::vector<std::string> indented = absl::StrSplit(lines, '\n');
  for (std::string& line : indented) line.insert(0, IndentOf(passage));
  return absl::StrJoin(indented, "\n");
}

bool StartsWithAny(const Passage& passage, const Names& words) {
  return std::ranges::count(words, passage.statement().At(0)) > 0;
}

bool ContinuesAnother(const Passage& passage) {
  return StartsWithAny(passage, {"elif", "else", "except", "finally", "case"});
}

}  // namespace

std::string Written(const Keywords& keywords) {
  return absl::StrJoin(keywords, ", ", absl::PairFormatter("="));
}

Patch SetKeywords(const std::optional<Call>& call, const Keywords& keywords) {
  if (!call) return {};
  const auto& tokens = call->passage.statement().tokens;
  std::vector<Edit> edits;
  Keywords missing;
  for (const auto& [name, value] : keywords) {
    if (const Argument* given = call->Keyword(name)) {
      edits.push_back(Replacement(call->passage, given->value, value));
    } else {
      missing.emplace_back(name, value);
    }
  }
  const int line = edits.empty() ? tokens[call->callee.end].begin.line : edits[0].begin.line;
  const auto mapping = std::ranges::find_if(call->arguments, [&](const Argument& argument) {
    return call->passage.Text(argument.value).starts_with("**");
  });
  if (!missing.empty() && mapping != call->arguments.end()) {
    // The mapping may have the keyword too, and to give one twice is an error.
    const std::string given = call->passage.Text(mapping->value).substr(2);
    edits.push_back(Replacement(call->passage, mapping->value,
                                absl::StrCat("**dict(", given, ", ", Written(missing), ")")));
  } else if (!missing.empty() && call->arguments.empty()) {
    edits.push_back(Insertion(tokens[call->close].begin, Written(missing)));
  } else if (!missing.empty()) {
    const Token& last = tokens[call->arguments.back().value.end - 1];
    edits.push_back(Insertion(last.end, ", " + Written(missing)));
  }
  return Made(Patch::kKeyword, call->passage, std::move(edits), line);
}

Patch Replace(const Passage& passage, Range range, const std::string& text) {
  const Edit edit = Replacement(passage, range, text);
  return Made(Patch::kExpression, passage, {edit}, edit.begin.line);
}

Patch ReplaceWord(const std::optional<Passage>& passage, std::string_view old,
                  const std::string& text) {
  if (!passage) return {};
  const auto& tokens = passage->statement().tokens;
  if (std::ranges::count(tokens, old, &Token::text) != 1) return {};
  const size_t at = std::ranges::find(tokens, old, &Token::text) - tokens.begin();
  return Replace(*passage, {at, at + 1}, text);
}

Patch InsertBefore(const std::optional<Passage>& passage, const std::string& lines) {
  if (!passage || ContinuesAnother(*passage)) return {};
  const Position start = {passage->statement().line(), 0};
  return Made(Patch::kStatement, *passage, {Insertion(start, Indented(*passage, lines) + "\n")});
}

Patch InsertAfter(const std::optional<Passage>& passage, const std::string& lines) {
  if (!passage || ContinuesAnother(*passage) ||
      StartsWithAny(*passage, {"if", "for", "while", "with", "try", "match", "async", "return"})) {
    return {};
  }
  const int line = passage->statement().last_line();
  const Position end = {line, static_cast<int>((*passage->file->source)[line - 1].size())};
  return Made(Patch::kStatement, *passage, {Insertion(end, "\n" + Indented(*passage, lines))});
}

Patch PutUnder(const std::optional<Passage>& passage, const std::string& head) {
  if (!passage || ContinuesAnother(*passage) || StartsWithAny(*passage, {"if", "try"})) return {};
  const std::string indent = IndentOf(*passage);
  std::vector<Edit> edits = {Insertion({passage->statement().line(), 0}, indent + head + "\n")};
  for (size_t i = passage->index, last = passage->BlockEnd(); i <= last; ++i) {
    const Position start = {(*passage->statements)[i].line(), static_cast<int>(indent.size())};
    edits.push_back(Insertion(start, indent.ends_with('\t') ? "\t" : "    "));
  }
  return Made(Patch::kStatement, *passage, std::move(edits));
}

std::string AsOperand(const Passage& passage, Range range) {
  const Statement& statement = passage.statement();
  int depth = 0;
  for (size_t at = range.first; at < range.end; ++at) {
    const std::string_view text = statement.At(at);
    const bool is_link = text == "." || Nesting(text) > 0 || statement.At(at - 1) == "." ||
                         (at == range.first && statement.tokens[at].IsName());
    if (depth == 0 && !is_link) return "(" + passage.Text(range) + ")";
    depth += Nesting(text);
  }
  return passage.Text(range);
}

Patch KeepWith(const std::optional<Passage>& passage, const std::string& call) {
  if (!passage) return {};
  const Statement& statement = passage->statement();
  std::optional<Range> kept;
  for (const Call& one : CallsIn(*passage)) {
    const bool adds = one.name() == "append" && one.arguments.size() == 1;
    if (adds && !kept) kept = one.arguments[0].value;
  }
  int depth = 0;
  for (size_t at = 1; !kept && at + 1 < statement.tokens.size(); ++at) {
    depth += Nesting(statement.At(at - 1));
    const bool into_item = statement.At(at) == "=" && statement.At(at - 1) == "]";
    if (depth == 0 && (into_item || statement.At(at) == "+=")) {
      kept = {at + 1, statement.tokens.size()};
    }
  }
  // A tuple, a list or a dictionary has no such method.
  if (!kept || !statement.tokens[kept->first].IsName()) return {};
  const std::string operand = AsOperand(*passage, *kept);
  constexpr std::string_view kDetach = ".detach()";
  const size_t done = operand.ends_with(kDetach) && call.starts_with(kDetach) ? kDetach.size() : 0;
  return done > 0 && done == call.size() ? Patch()
                                         : Replace(*passage, *kept, operand + call.substr(done));
}

Source Applied(const Patch& patch) {
  const Source& source = *patch.at->source;
  std::string text = absl::StrJoin(source, "\n");
  const auto offset = [&](Position position) {
    size_t before = position.column;
    for (int i = 0; i + 1 < position.line; ++i) before += source[i].size() + 1;
    return before;
  };
  for (auto edit = patch.edits.rbegin(); edit != patch.edits.rend(); ++edit) {
    text.replace(offset(edit->begin), offset(edit->end) - offset(edit->begin), edit->text);
  }
  return absl::StrSplit(text, '\n');
}

}  // namespace gpuwatch::python
