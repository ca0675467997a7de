// The library's only source of memory. It never calls malloc.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>
#include <utility>

namespace gpuwatch {

// Zeroed memory, or null.
inline void* MapPages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

// An object that lives as long as the process, or null.
template <typename T, typename... Arguments>
T* NewImmortal(Arguments&&... arguments) {
  void* pages = MapPages(sizeof(T));
  return pages ? new (pages) T(std::forward<Arguments>(arguments)...) : nullptr;
}

// A zeroed array too large for the stack of a thread that we did not size.
template <typename T>
class Scratch {
 public:
  explicit Scratch(size_t count)
      : size_(count * sizeof(T)), data_(static_cast<T*>(MapPages(size_))) {}  // NOLINT(*sizeof*)
  ~Scratch() {
    if (data_) munmap(static_cast<void*>(data_), size_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] T* get() const { return data_; }

 private:
  size_t size_;
  T* data_;
};

}  // namespace gpuwatch
