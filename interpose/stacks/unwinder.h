#pragma once

#include <optional>
#include <span>

#include "interpose/base/pages.h"

namespace gpuwatch {

// Opens libunwind privately: linked, its _Unwind_* would displace libgcc's and break exceptions.
// This calls dlopen once, so hold no lock. False if the machine lacks it.
bool LoadUnwinder();

// The calling thread's return addresses, innermost first.
class NativeStack {
 public:
  // Without an unwinder, or if told not to `unwind`, the stack is `caller` alone.
  NativeStack(const void* caller, bool unwind);

  [[nodiscard]] std::span<void* const> addresses() const { return addresses_; }

 private:
  void* usual_[128];
  std::optional<Scratch<void*>> deep_;
  std::span<void* const> addresses_;
};

}  // namespace gpuwatch
