#include "report/formats/page.h"

#include <unistd.h>

#include <clocale>
#include <cstdlib>
#include <cwchar>
#include <cwctype>

#include "absl/strings/str_split.h"

namespace gpuwatch {

std::string Printable(std::string_view text) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(kUtf8);
  std::string safe;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t c = 0;
    const size_t length = std::mbrtowc(&c, text.data(), text.size(), &state);
    const bool valid = length > 0 && length <= text.size();
    const bool reorders = (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    safe += valid && std::iswprint(c) && !reorders ? text.substr(0, length) : c == '\t' ? " " : "?";
    text.remove_prefix(valid ? length : 1);
  }
  uselocale(previous);
  return safe;
}

bool WantsColour(int fd) {
  const char* no_colour = getenv("NO_COLOR");
  const char* terminal = getenv("TERM");
  return isatty(fd) && !(no_colour && no_colour[0]) &&
         !(terminal && std::string_view(terminal) == "dumb");
}

Page& Page::Add(std::string_view text, Style style) {
  constexpr const char* kEscapes[] = {"", "\033[1m", "\033[2m", "\033[1;31m", "\033[32m"};
  const bool styled = colour_ && style != kPlain && !text.empty();
  if (styled) text_ += kEscapes[style];
  text_ += Printable(text);
  if (styled) text_ += "\033[0m";
  column_ += text.size();
  return *this;
}

Page& Page::Line(std::string_view text, Style style) {
  Add(text, style).text_ += '\n';
  column_ = 0;
  return *this;
}

Page& Page::Wrap(std::string_view text, int indent) {
  constexpr size_t kWidth = 100;
  const auto margin = static_cast<size_t>(indent);
  for (const auto word : absl::StrSplit(std::string(text), ' ')) {
    if (column_ > margin && column_ + word.size() >= kWidth) Line();
    Add(std::string(column_ > margin ? 1 : margin - column_, ' ')).Add({word.data(), word.size()});
  }
  return Line();
}

Page& Page::Gap() { return text_.empty() || text_.ends_with("\n\n") ? *this : Line(); }

}  // namespace gpuwatch
