#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "interpose/base/pages.h"

namespace gpuwatch {

// Maps non-zero keys to plain values. Abseil's needs operator new and its compiled half.
template <typename Value>
class HashMap {
 public:
  [[nodiscard]] Value* Find(uint64_t key) {
    if (size_ == 0) return nullptr;
    Slot& slot = Probe(key);
    return slot.key ? &slot.value : nullptr;
  }

  // The key's value, zeroed if new. Null where memory ran out. Moves the other values.
  [[nodiscard]] Value* Insert(uint64_t key) {
    if (size_ * 2 >= capacity_ && !Grow()) return nullptr;
    Slot& slot = Probe(key);
    if (slot.key == 0) {
      slot = {key, Value{}};
      ++size_;
    }
    return &slot.value;
  }

  // Takes a result of Find or Insert. Moves the other values.
  void Erase(Value* value) {
    size_t hole = (reinterpret_cast<char*>(value) - reinterpret_cast<char*>(slots_)) / sizeof(Slot);
    const size_t mask = capacity_ - 1;
    for (size_t next = (hole + 1) & mask; slots_[next].key; next = (next + 1) & mask) {
      if (((next - Home(slots_[next].key)) & mask) >= ((next - hole) & mask)) {
        slots_[hole] = slots_[next];
        hole = next;
      }
    }
    slots_[hole].key = 0;
    --size_;
  }

  // Erases the entries for which `take(key, value)` is true. It may see a kept entry twice.
  template <typename Take>
  void EraseIf(Take take) {
    for (size_t i = 0; i < capacity_; ++i) {
      while (slots_[i].key && take(slots_[i].key, slots_[i].value)) Erase(&slots_[i].value);
    }
  }

  template <typename Visit>
  void ForEach(Visit visit) {
    for (size_t i = 0; i < capacity_; ++i) {
      if (slots_[i].key) visit(slots_[i].key, slots_[i].value);
    }
  }

 private:
  struct Slot {
    uint64_t key;
    Value value;
  };

  [[nodiscard]] size_t Home(uint64_t key) const {
    return (key * 0x9e3779b97f4a7c15) >> (std::countl_zero(capacity_) + 1);
  }

  Slot& Probe(uint64_t key) {
    size_t i = Home(key);
    while (slots_[i].key && slots_[i].key != key) i = (i + 1) & (capacity_ - 1);
    return slots_[i];
  }

  bool Grow() {
    Slot* const old = slots_;
    const size_t old_capacity = capacity_;
    const size_t capacity = old ? old_capacity * 2 : 256;
    auto* slots = static_cast<Slot*>(MapPages(capacity * sizeof(Slot)));
    if (!slots) return false;
    slots_ = slots;
    capacity_ = capacity;
    for (size_t i = 0; i < old_capacity; ++i) {
      if (old[i].key) Probe(old[i].key) = old[i];
    }
    if (old) munmap(old, old_capacity * sizeof(Slot));
    return true;
  }

  Slot* slots_ = nullptr;
  size_t capacity_ = 0;
  size_t size_ = 0;
};

}  // namespace gpuwatch
