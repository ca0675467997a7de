#include "report/prose/words.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace gpuwatch {

std::string Size(Bytes bytes) {
  constexpr const char* kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  int unit = 0;
  for (; std::abs(amount) >= 1023.5; amount /= 1024) ++unit;
  const bool whole = unit < 3 && (std::abs(amount) >= 10 || amount == std::round(amount));
  return absl::StrFormat("%.*f %s", whole ? 0 : 1, amount, kUnits[unit]);
}

std::string Count(int64_t count, std::string_view noun, std::string_view plural) {
  std::string text = std::to_string(count);
  for (auto at = std::ssize(text) - 3; at > (count < 0 ? 1 : 0); at -= 3) text.insert(at, ",");
  text += ' ';
  if (count == 1) return text.append(noun);
  return plural.empty() ? text.append(noun) + 's' : text.append(plural);
}

std::string Percent(Bytes part, Bytes whole) {
  return absl::StrFormat("%.0f%%", 100.0 * part / std::max<Bytes>(whole, 1));
}

std::string List(const std::vector<std::string>& items) {
  if (items.size() < 2) return absl::StrJoin(items, "");
  return absl::StrCat(absl::StrJoin(items.begin(), items.end() - 1, ", "), " and ", items.back());
}

std::string Ranges(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && int64_t{numbers[last + 1]} - numbers[last] <= 1) ++last;
    ranges.push_back(std::to_string(numbers[first]));
    if (numbers[last] != numbers[first]) absl::StrAppend(&ranges.back(), "-", numbers[last]);
  }
  return absl::StrJoin(ranges, ", ");
}

std::string Describe(const Shape& shape) {
  return absl::StrCat(shape.dtype, " [", absl::StrJoin(shape.sizes, ", "), "]");
}

std::string Place(const Frame& frame) {
  if (frame.file.starts_with(kCellPrefix)) return absl::StrCat(frame.file, ", line ", frame.line);
  if (frame.line > 0) return absl::StrCat(frame.short_file, ":", frame.line);
  return absl::StrCat(frame.function, " in ", frame.short_file);
}

std::string Place(const Stack& stack) {
  const bool backward = stack.thread == capture::Thread::kBackward;
  if (!stack.user) {
    if (backward) return "backward pass";
    return stack.library ? Place(*stack.library) : "an unknown line";
  }
  if (stack.thread == capture::Thread::kStarted) return "a thread started at " + Place(*stack.user);
  if (!stack.inferred) return Place(*stack.user);
  return absl::StrCat(backward ? "backward pass" : "DataParallel", ", after ", Place(*stack.user));
}

std::string SourceLine(const Frame& frame) {
  if (!frame.source || frame.line < 1 || frame.line > std::ssize(*frame.source)) return "";
  return std::string(absl::StripAsciiWhitespace((*frame.source)[frame.line - 1]));
}

std::string Excerpt(const Frame& frame) {
  std::string line = SourceLine(frame);
  size_t end = 90;
  if (line.size() <= end) return line;
  while (end > 0 && (line[end] & 0xc0) == 0x80) --end;  // not within a character
  return line.substr(0, end) + "...";
}

namespace {

std::string SmiName(const Gpu& gpu) {
  if (!gpu.smi_index) return gpu.uuid.substr(0, 12);
  return absl::StrCat("nvidia-smi ", static_cast<int>(*gpu.smi_index),
                      gpu.parent_uuid.empty() ? "" : ", " + gpu.uuid.substr(0, 12));
}

}  // namespace

std::string Name(const Gpu& gpu) {
  return absl::StrFormat("GPU %d (%s)", static_cast<int>(gpu.ordinal), SmiName(gpu));
}

std::string ShortName(const Gpu& gpu) {
  const int ordinal = static_cast<int>(gpu.ordinal);
  return gpu.smi_index == SmiIndex{ordinal} ? absl::StrCat("GPU ", ordinal) : Name(gpu);
}

std::string FullName(const Gpu& gpu) {
  return absl::StrFormat("GPU %d (%s, %s)", static_cast<int>(gpu.ordinal), SmiName(gpu), gpu.name);
}

std::string Name(const Process& process) {
  return process.rank ? absl::StrCat("rank ", *process.rank)
                      : absl::StrCat("process ", process.pid);
}

std::string Assignment(std::string_view name, const std::optional<std::string>& value) {
  return std::string(name) + (value ? "=" + ShellWord(*value) : " unset");
}

std::string ShellWord(std::string_view text) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/._-,:+@%").find(c) != std::string::npos;
  };
  std::string word(text);
  if (!text.empty() && std::ranges::all_of(text, plain)) return word;
  if (text.find('\'') != std::string::npos && text.find_first_of("\"$`\\!") == std::string::npos) {
    return '"' + word + '"';
  }
  return "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

}  // namespace gpuwatch
