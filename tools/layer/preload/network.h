// A run may always send to its own processes, and to those that called it. To anyone else it may
// send no HTTP request but a read, and nothing at all once it has made-up data.
#pragma once

#include <sys/socket.h>

#include <string_view>

namespace gpuwatch::layer {

// True for anything but a socket. `start` is how the data begins, or empty. `to` is null for a
// socket that is connected. Sets errno.
bool MaySend(int file, std::string_view start, const sockaddr* to = nullptr, socklen_t size = 0);

inline std::string_view BytesAt(const void* data, size_t size) {
  return data == nullptr ? "" : std::string_view(static_cast<const char*>(data), size);
}
inline std::string_view FirstOf(const iovec* parts, ssize_t count) {
  return parts != nullptr && count > 0 ? BytesAt(parts->iov_base, parts->iov_len) : "";
}

}  // namespace gpuwatch::layer
