// Who is at the other end of a socket: a process of the run, one that called it, or someone else.
#pragma once

#include <arpa/inet.h>
#include <sys/un.h>

#include <algorithm>

#include "tools/layer/preload/inside.h"

namespace gpuwatch::layer {

struct Address {
  Address(const sockaddr* from, socklen_t from_size)
      : size(from == nullptr ? 0 : std::min<socklen_t>(from_size, sizeof(sockaddr_un))) {
    std::copy_n(reinterpret_cast<const char*>(from), size, reinterpret_cast<char*>(&storage));
  }
  // `call` is getsockname's or getpeername's number.
  Address(int call, int socket) { size = syscall(call, socket, &storage, &size) == 0 ? size : 0; }

  [[nodiscard]] bool is_local() const { return any.sa_family == AF_UNIX; }
  [[nodiscard]] bool is_internet() const {
    return any.sa_family == AF_INET || any.sa_family == AF_INET6;
  }
  [[nodiscard]] bool is_file() const { return is_local() && local.sun_path[0] != '\0'; }
  [[nodiscard]] std::string_view local_name() const {
    const size_t used = std::max<size_t>(size, sizeof(sa_family_t)) - sizeof(sa_family_t);
    return is_file() ? local.sun_path : From({local.sun_path, used}, 1);
  }
  [[nodiscard]] Text<64> host() const {
    char text[INET6_ADDRSTRLEN] = "";
    inet_ntop(any.sa_family,
              any.sa_family == AF_INET ? static_cast<const void*>(&v4.sin_addr) : &v6.sin6_addr,
              text, sizeof(text));
    return Text<64>().Add("%s", text);
  }

  union {
    sockaddr_storage storage = {};
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
    sockaddr_un local;
  };
  socklen_t size = sizeof(storage);
};

bool IsStream(int socket);

// Others can now reach the run at this socket's address.
void NoteReachable(int socket);
// A connection or a datagram has come from this peer.
void NoteCaller(int socket, const Address& peer);
// The run has sent a datagram there. If that came first, what comes back is an answer, and no call.
void NoteCalled(int socket, const Address& peer);

bool IsOfTheRun(int socket, const Address& peer);
bool HasCalled(int socket, const Address& peer);
// Whether it is this machine's, and nobody listens there.
bool IsVacant(const Address& address);

}  // namespace gpuwatch::layer
