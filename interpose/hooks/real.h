#pragma once

#include <cstdint>
#include <type_traits>

#include "interpose/tracker/call.h"

namespace gpuwatch {

// A handler's first argument: the call, and the function that it was meant for.
template <typename Function>
struct Real {
  Call& call;
  Function function;

  template <typename... Arguments>
  auto operator()(Arguments... arguments) const {
    return call.Forward(function, arguments...);
  }
};

// The driver's addresses are integers, and the runtime's are pointers.
template <typename T>
uint64_t AddressOf(T address) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<uintptr_t>(address);
  } else {
    return address;
  }
}

}  // namespace gpuwatch
