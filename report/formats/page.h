#pragma once

#include <string>
#include <string_view>

namespace gpuwatch {

// Text with every control character and invalid byte replaced, so that no name can steer a
// terminal.
std::string Printable(std::string_view text);

// Whether to colour what is written to this descriptor.
bool WantsColour(int fd);

// Text for a terminal. All that is added goes through Printable.
class Page {
 public:
  enum Style { kPlain, kBold, kFaint, kAlarm, kAdvice };

  explicit Page(bool colour) : colour_(colour) {}

  Page& Add(std::string_view text, Style style = kPlain);
  Page& Line(std::string_view text = "", Style style = kPlain);
  // Prose, broken into lines that each start `indent` columns in. The first may have begun.
  Page& Wrap(std::string_view text, int indent);
  // Makes sure that an empty line comes before what follows, unless nothing is above it.
  Page& Gap();

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  bool colour_;
  std::string text_;
  size_t column_ = 0;
};

}  // namespace gpuwatch
