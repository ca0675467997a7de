#include "interpose/stacks/line_table.h"

#include <cstdint>

namespace gpuwatch {
namespace {

// 3.9: (bytes to the next line's start, change of line).
int FromStarts(std::string_view table, int line, int offset) {
  int start = 0;
  for (size_t i = 0; i + 1 < table.size(); i += 2) {
    start += static_cast<uint8_t>(table[i]);
    if (start > offset) break;
    line += static_cast<int8_t>(table[i + 1]);
  }
  return line;
}

// 3.10: (length of a range, change of line).
int FromRanges(std::string_view table, int line, int offset) {
  int end = 0;
  for (size_t i = 0; i + 1 < table.size() && end <= offset; i += 2) {
    end += static_cast<uint8_t>(table[i]);
    const int change = static_cast<int8_t>(table[i + 1]);  // NOLINT(bugprone-signed-char-misuse)
    if (change != INT8_MIN) line += change;
  }
  return line;
}

int SignedVarint(std::string_view bytes) {
  uint32_t value = 0;
  for (size_t i = 0; i < bytes.size() && i < 6; ++i) {
    value |= static_cast<uint32_t>(bytes[i] & 0x3f) << (6 * i);
    if ((bytes[i] & 0x40) == 0) break;
  }
  const int size = static_cast<int>(value >> 1);
  return value & 1 ? -size : size;
}

// 3.11 on: entries of varying length, in which only the first byte has its top bit set.
int FromLocations(std::string_view table, int line, int offset) {
  for (int end = 0; !table.empty() && end <= offset;) {
    const auto first = static_cast<uint8_t>(table.front());
    table.remove_prefix(1);
    if ((first & 0x80) == 0) continue;
    end += 2 * ((first & 7) + 1);
    const int kind = first >> 3 & 15;
    if (kind >= 10 && kind <= 12) line += kind - 10;
    if (kind == 13 || kind == 14) line += SignedVarint(table);
  }
  return line;
}

}  // namespace

int PythonLine(int minor, std::string_view table, int first_line, int offset) {
  if (minor == 9) return FromStarts(table, first_line, offset);
  if (minor == 10) return FromRanges(table, first_line, offset);
  return FromLocations(table, first_line, offset);
}

}  // namespace gpuwatch
