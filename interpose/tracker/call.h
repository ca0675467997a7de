#pragma once

#include <cerrno>
#include <optional>

#include "interpose/capture/layout.h"

namespace gpuwatch {

struct FailedRequest {
  capture::Request request;
  Ordinal ordinal;
  Bytes bytes;
  bool pooled = false;
};

// One intercepted call, for as long as its hook runs. Everything that records takes one, so that
// nothing can forget to keep errno, or record a call that we or the driver made.
class Call {
 public:
  enum class Kind { kRuntime, kOther };

  Call(const char* api, const void* caller, Kind kind = Kind::kOther)
      : outer_(current_), api_(api), caller_(caller), kind_(kind) {
    current_ = this;
  }
  ~Call() {
    current_ = outer_;
    errno = errno_;
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // False inside any hook, except that the driver's are entered from the runtime's.
  static bool MayRecord(Kind kind = Kind::kOther) {
    return !current_ ||
           (kind == Kind::kOther && current_->kind_ == Kind::kRuntime && current_->forwarding_);
  }

  // Null outside any hook.
  static const Call* Current() { return current_; }

  template <typename Function, typename... Arguments>
  auto Forward(Function real, Arguments... arguments) {
    errno = errno_;
    forwarding_ = true;
    const auto result = real(arguments...);
    forwarding_ = false;
    errno_ = errno;
    return result;
  }

  // The call that the program made, which is the runtime's if this one came through it.
  [[nodiscard]] const char* api() const { return outer_ ? outer_->api_ : api_; }
  [[nodiscard]] const void* caller() const { return outer_ ? outer_->caller_ : caller_; }
  [[nodiscard]] Call* runtime_call() const { return outer_; }

  // What the driver's hooks tell the runtime's hook around them.
  bool driver_allocated = false;
  std::optional<FailedRequest> driver_failure;

 private:
  static inline constinit thread_local Call* current_ = nullptr;
  Call* const outer_;
  const char* const api_;
  const void* const caller_;
  const Kind kind_;
  bool forwarding_ = false;
  int errno_ = errno;
};

}  // namespace gpuwatch
