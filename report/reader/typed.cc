#include "report/reader/typed.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>

namespace gpuwatch {
namespace {

constexpr uint64_t kLargestSize = uint64_t{1} << 40;
constexpr std::string_view kSpaces = " \t\r\n";

// 0 for an unknown unit. "GB" is binary too, as it is on a GPU's box.
uint64_t UnitBytes(std::string_view unit) {
  if (unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  const bool known = rest.empty() || rest == "b" || rest == "i" || rest == "ib";
  return known && power != std::string_view::npos ? uint64_t{1024} << (10 * power) : 0;
}

}  // namespace

std::string Quoted(std::string_view text) {
  std::string quoted = "'";
  for (const unsigned char c : text) quoted += c < ' ' || c == 0x7f ? '?' : static_cast<char>(c);
  return quoted + "'";
}

std::string_view Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

uint64_t ParseSize(std::string_view text) {
  text = Trimmed(text);
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const std::string_view unit = Trimmed(text.substr(digits.size()));
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    throw std::runtime_error(Quoted(text) + " is not a size such as 16GiB");
  }
  if (unit.empty() && number == 0) return 0;
  if (unit.empty()) throw std::runtime_error(Quoted(text) + " needs a unit, such as MiB or GiB");
  if (UnitBytes(unit) == 0)
    throw std::runtime_error("unknown unit " + Quoted(unit) + "; use KiB, MiB, GiB or TiB");
  const double bytes = number * static_cast<double>(UnitBytes(unit));
  if (bytes > kLargestSize) throw std::runtime_error(Quoted(text) + " is over the limit of 1TiB");
  return std::llround(bytes);
}

}  // namespace gpuwatch
