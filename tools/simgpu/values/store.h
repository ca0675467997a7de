#ifndef TOOLS_SIMGPU_VALUES_STORE_H_
#define TOOLS_SIMGPU_VALUES_STORE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tools/simgpu/values/interface.h"
#include "tools/simgpu/values/pytorch.h"

// What the small storages on the GPUs hold, by address. Each byte has its own certainty, and a
// storage's values go when its memory does.
namespace gpuwatch::simgpu::values {

inline constexpr size_t kMostStorageBytes = kMostIndexes * sizeof(int64_t);

// Where some elements lie. They are read and written in the order of a contiguous tensor's.
class Elements {
 public:
  Elements(uintptr_t address, size_t bytes) : address_(address), run_bytes_(bytes) {}
  explicit Elements(const pytorch::Tensor& tensor);

  [[nodiscard]] uintptr_t address() const { return address_; }
  // Of the elements alone, and from the first of them to the end of the last.
  [[nodiscard]] size_t Bytes() const;
  [[nodiscard]] size_t Extent() const;

  // Calls visit(offset, bytes) for each unbroken run of elements.
  template <typename Visit>
  void ForEachRun(const Visit& visit) const {
    Walk(steps_.size(), 0, visit);
  }

 private:
  struct Step {
    size_t count;
    size_t bytes;
  };

  template <typename Visit>
  void Walk(size_t depth, size_t offset, const Visit& visit) const {
    if (depth == 0) return visit(offset, run_bytes_);
    const Step step = steps_[depth - 1];
    for (size_t i = 0; i < step.count; ++i) Walk(depth - 1, offset + i * step.bytes, visit);
  }

  uintptr_t address_;
  size_t run_bytes_;
  std::vector<Step> steps_;  // innermost first
};

// Lets a storage have values. It starts with none.
void Track(pytorch::Storage& storage);
// The same, but it never gets any, because a graph may write to it at any time.
void TrackAsUnknowable(pytorch::Storage& storage);
bool HasValues(uintptr_t address);

// Gives nothing with kUnknown. Where only a part is known, the rest is zeros and made up.
Certainty Read(const Elements& place, std::vector<char>& to);
// These do nothing outside a tracked storage.
void Write(const Elements& place, const void* from, Certainty certainty);
void Forget(const Elements& place);

}  // namespace gpuwatch::simgpu::values

#endif  // TOOLS_SIMGPU_VALUES_STORE_H_
