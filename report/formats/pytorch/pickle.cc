#include "report/formats/pytorch/pickle.h"

#include <nlohmann/json.hpp>

namespace gpuwatch {
namespace {

// A file's name may be any bytes, and Python refuses a pickle with a string that isn't UTF-8.
std::string ValidUtf8(const std::string& text) {
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace

Pickle::Pickle(std::ostream& out) : out_(out) { Opcode('\x80').Integer(2, 1); }

Pickle::~Pickle() { out_ << bytes_ << '.'; }

Pickle& Pickle::Put(int64_t number) {
  if (number >= 0 && number <= UINT8_MAX) return Opcode('K').Integer(number, 1);
  if (number >= 0 && number <= INT32_MAX) return Opcode('J').Integer(number, 4);
  return Opcode('\x8a').Integer(8, 1).Integer(number, 8);
}

Pickle& Pickle::Put(const std::string& text) {
  return Once(strings_, text, [&] {
    const std::string valid = ValidUtf8(text);
    Opcode('X').Integer(valid.size(), 4).bytes_ += valid;
  });
}

Pickle& Pickle::Recall(uint32_t index) {
  return index <= UINT8_MAX ? Opcode('h').Integer(index, 1) : Opcode('j').Integer(index, 4);
}

Pickle& Pickle::Opcode(char opcode) {
  bytes_ += opcode;
  return *this;
}

Pickle& Pickle::Integer(uint64_t value, int bytes) {
  for (int i = 0; i < bytes; ++i) bytes_ += static_cast<char>(value >> 8 * i);
  return *this;
}

}  // namespace gpuwatch
