#include "report/analysis/python_source.h"

#include <climits>

#include "absl/strings/ascii.h"
#include "interpose/base/text.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

class Scanner {
 public:
  // Appends a line's code. True if the statement goes on in the next line.
  bool Scan(std::string_view rest, std::string& code) {
    bool continued = false;
    while (!rest.empty()) {
      size_t length = 1;
      if (rest[0] == '\\') {
        continued = rest.size() == 1;
        length = continued ? 1 : 2;
      } else if (!quote_.empty()) {
        if (rest.starts_with(quote_)) {
          length = quote_.size();
          quote_ = {};
        }
      } else if (rest[0] == '#') {
        break;
      } else if (rest[0] == '"' || rest[0] == '\'') {
        length = rest.starts_with(std::string(3, rest[0])) ? 3 : 1;
        quote_ = rest.substr(0, length);
        code += "\"\"";
      } else {
        depth_ += std::string_view("([{").find(rest[0]) != std::string_view::npos;
        depth_ -= depth_ > 0 && std::string_view(")]}").find(rest[0]) != std::string_view::npos;
        code += rest[0];
      }
      rest.remove_prefix(length);
    }
    if (quote_.size() == 1 && !continued) quote_ = {};
    return continued || depth_ > 0 || !quote_.empty();
  }

 private:
  std::string quote_;
  int depth_ = 0;
};

const std::vector<Statement>& StatementsAround(const Frame& frame) {
  if (frame.statements.empty()) frame.statements = StatementsOf(*frame.source);
  return frame.statements;
}

}  // namespace

std::vector<Statement> StatementsOf(const Source& source) {
  std::vector<Statement> statements;
  Scanner scanner;
  bool open = false;
  int number = 0;
  for (const std::string& line : source) {
    ++number;
    const std::string text(absl::StripAsciiWhitespace(line));
    if (open) {
      statements.back().code += '\n';
    } else if (text.empty() || text[0] == '#') {
      continue;
    } else {
      statements.push_back({number, static_cast<int>(line.find(text))});
    }
    open = scanner.Scan(text, statements.back().code);
  }
  return statements;
}

bool UserCodeHas(const Stack& stack, std::string_view text) {
  const Source* searched = nullptr;
  return stack.Find([&](const Frame& frame) {
    if (frame.code != Code::kUser || !frame.source || frame.source == searched) return false;
    searched = frame.source;
    return std::ranges::any_of(StatementsAround(frame), [&](const Statement& statement) {
      return Contains(statement.code, text);
    });
  });
}

bool LineHas(const Frame* frame, std::initializer_list<std::string_view> texts) {
  const std::string line = frame ? SourceLine(*frame) : "";
  const auto code = UpTo(line, line.find('#'));
  return std::ranges::any_of(texts, [&](auto text) { return Contains(code, text); });
}

bool IsWithin(const Frame& frame, std::initializer_list<std::string_view> headers) {
  if (!frame.source || frame.native) return false;
  const auto& statements = StatementsAround(frame);
  int indent = INT_MAX;
  for (auto statement = statements.rbegin(); statement != statements.rend(); ++statement) {
    if (statement->line > frame.line || statement->indent >= indent) continue;
    indent = statement->indent;
    if (statement->code.starts_with("def ")) break;
    const auto starts = [&](auto header) { return statement->code.starts_with(header); };
    if (std::ranges::any_of(headers, starts)) return true;
  }
  return false;
}

std::string_view LastBefore(const Frame& frame, std::initializer_list<std::string_view> texts) {
  std::string_view last;
  if (!frame.source || frame.native) return last;
  for (const Statement& statement : StatementsAround(frame)) {
    if (statement.line > frame.line) break;
    if (statement.code.starts_with("def ")) last = {};
    for (const std::string_view text : texts) {
      if (Contains(statement.code, text)) last = text;
    }
  }
  return last;
}

bool MayBeInLoop(const Stack& stack) {
  if (!stack.user) return true;
  bool inside_user = false;
  for (size_t i = stack.frames.size(); i-- > 0;) {
    const Frame* frame = stack.frames[i];
    // Past here the loops are over layers or weights. Trainer's, over batches, come before.
    if (inside_user && frame->Is("/torch/nn/modules/module.py", "_call_impl")) break;
    if (inside_user && (frame->native || frame->In("/torch/"))) continue;
    if (frame->native || !frame->source || LineHas(frame, {" for "}) ||
        IsWithin(*frame, {"for ", "while ", "async for "}))
      return true;
    inside_user |= frame == stack.user;
  }
  return false;
}

bool IsFollowedBy(const Frame& frame, std::string_view text) {
  if (!frame.source || frame.native) return false;
  int indent = 0;
  for (const Statement& statement : StatementsAround(frame)) {
    if (statement.line > frame.line && statement.indent > indent) continue;
    if (statement.line > frame.line && statement.indent == 0 && frame.function != "<module>") break;
    indent = statement.indent;
    if (statement.line >= frame.line && Contains(statement.code, text)) return true;
  }
  return false;
}

}  // namespace gpuwatch
