#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <unordered_map>

namespace gpuwatch {

// Writes Python's pickle protocol 2, with only opcodes that PyTorch's viewer can read.
class Pickle {
 public:
  explicit Pickle(std::ostream& out);
  ~Pickle();

  Pickle& Put(int64_t number);
  Pickle& Put(const std::string& text);
  Pickle& Put(const std::string& key, const auto& value) { return Put(key).Put(value); }

  // Between these go keys and values in turn.
  Pickle& BeginDict() { return Opcode('('); }
  Pickle& EndDict() { return Opcode('d'); }
  Pickle& EmptyList() { return Opcode(']'); }
  // Makes a tuple of the last two values.
  Pickle& Pair() { return Opcode('\x86'); }
  // Moves the last value into the list before it.
  Pickle& Append() { return Opcode('a'); }

  // Calls `write` for the first use of an identity. Later uses refer to the value that it wrote.
  Pickle& Shared(const void* identity, const auto& write) {
    return Once(objects_, identity, write);
  }

 private:
  Pickle& Once(auto& memo, const auto& key, const auto& write) {
    if (const auto known = memo.find(key); known != memo.end()) return Recall(known->second);
    write();
    return Opcode('r').Integer(memo[key] = remembered_++, 4);
  }
  Pickle& Recall(uint32_t index);
  Pickle& Opcode(char opcode);
  Pickle& Integer(uint64_t value, int bytes);

  std::ostream& out_;
  std::string bytes_;
  uint32_t remembered_ = 0;
  std::unordered_map<std::string, uint32_t> strings_;
  std::unordered_map<const void*, uint32_t> objects_;
};

}  // namespace gpuwatch
