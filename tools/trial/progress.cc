#include "tools/trial/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <iostream>

#include "absl/strings/str_cat.h"
#include "interpose/base/clock.h"
#include "report/formats/page.h"

namespace gpuwatch::trial {
namespace {

constexpr char kEraseLine[] = "\r\033[K";
constexpr capture::Millis kBetweenLogLines = 30'000;

// 0 unless stderr is a terminal that can erase a line.
int Columns() {
  winsize size = {};
  const char* terminal = getenv("TERM");
  const bool dumb = terminal && std::string_view(terminal) == "dumb";
  return dumb || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 ? 0 : size.ws_col;
}

}  // namespace

Progress::Progress(std::string title, bool shares_stderr)
    : title_(std::move(title)),
      redraws_(!shares_stderr && Columns() > 0),
      began_(Now()),
      logged_(began_) {}

std::string Progress::Line(const std::string& state) const {
  return Printable(absl::StrCat("  ", title_, ": ", state, " (", (Now() - began_) / 1000, " s)"));
}

void Progress::Show(const std::string& state) {
  if (redraws_) {
    std::cerr << kEraseLine + Line(state).substr(0, std::max(Columns() - 1, 0));
  } else if (Now() - logged_ >= kBetweenLogLines) {
    logged_ = Now();
    std::cerr << Line(state) + "\n";
  }
}

void Progress::Say(const std::string& text) const {
  std::cerr << (redraws_ ? kEraseLine : "") + Printable("  " + text) + "\n";
}

void Progress::End(const std::string& outcome) {
  std::cerr << (redraws_ ? kEraseLine : "") + Line(outcome) + "\n";
}

}  // namespace gpuwatch::trial
