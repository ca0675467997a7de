// Words and sizes as people type them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpuwatch {

// For a message, with no character that could steer a terminal.
std::string Quoted(std::string_view text);
std::string_view Trimmed(std::string_view text);
// "2gib", "2 gb" or "512m", in lower case. Throws std::runtime_error, which names the cause.
uint64_t ParseSize(std::string_view text);

}  // namespace gpuwatch
