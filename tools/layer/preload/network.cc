#include "tools/layer/preload/network.h"

#include <netdb.h>

#include <algorithm>

#include "tools/layer/descriptor.h"
#include "tools/layer/preload/changes.h"
#include "tools/layer/preload/peers.h"

namespace gpuwatch::layer {
namespace {

// The latest lookups, so that a refusal can give the name that the program asked for.
struct Lookup {
  Text<64> host;
  Text<128> name;
};
constinit Lookup lookups[32];
constinit std::atomic<size_t> lookup_count = 0;

void NoteLookup(const char* name, const addrinfo* found) {
  for (; name != nullptr && found != nullptr; found = found->ai_next) {
    lookups[lookup_count++ % std::size(lookups)] = {
        Address(found->ai_addr, found->ai_addrlen).host(), Text<128>().Add("%s", name)};
  }
}

[[gnu::tls_model("initial-exec")]] constinit thread_local int fetches = 0;

constinit std::atomic<bool> has_called_outside = false;

bool IsFenced() { return SharedState() != nullptr && SharedState()->made_up && fetches == 0; }

void SayRefused(Text<160> name) {
  MakePrintable(const_cast<char*>(name.c_str()), name.view().size());
  const Lock lock;
  auto& all = SharedState()->refused;
  const size_t used = strlen(all.data());
  if (!Contains(all.data(), name.view()) && used + name.view().size() + 2 < all.size()) {
    snprintf(all.data() + used, all.size() - used, "%s%s", used == 0 ? "" : ", ", name.c_str());
    SharedState()->refusal_unsaid |=
        !Say(Name(kRefusalStart).Add(name.view()).Add(kRefusalEnd).view());
  }
}

bool Refuse(const Address& peer, int error) {
  Text<160> name;
  if (peer.is_local()) {
    name.Add("the program at %s", peer.local_name().data());
  } else {
    const Text<64> host = peer.host();
    const char* asked = host.c_str();
    for (size_t i = lookup_count, left = std::size(lookups); i > 0 && left > 0; --left) {
      const Lookup& lookup = lookups[--i % std::size(lookups)];
      if (lookup.host.view() == host.view() && asked == host.c_str()) asked = lookup.name.c_str();
    }
    name.Add("%s:%d", asked, ntohs(peer.v4.sin_port));
  }
  SayRefused(name);
  return errno = error, false;
}

// HTTP/2 begins with "PRI", and then hides its methods.
bool BeginsChangingRequest(std::string_view data) {
  constexpr size_t kLongestMethod = 16;
  constexpr size_t kLongestLine = 1 << 14;
  constexpr std::string_view kReads[] = {"GET", "HEAD", "OPTIONS", "PROPFIND", "CONNECT"};
  constexpr std::string_view kChanges[] = {"POST", "PUT", "PATCH", "DELETE"};
  const auto is_capital = [](char c) { return c >= 'A' && c <= 'Z'; };
  const std::string_view start = UpTo(data, kLongestMethod);
  const std::string_view method(start.begin(), std::ranges::find_if_not(start, is_capital));
  if (method.empty() || !From(data, method.size()).starts_with(' ')) return false;
  const std::string_view line = UpTo(data, UpTo(data, kLongestLine).find('\n'));
  return std::ranges::count(kChanges, method) > 0 ||
         (std::ranges::count(kReads, method) == 0 && Contains(line, " HTTP/"));
}

// Looking up a user's name, or drawing a window, keeps no result.
bool IsSystemService(std::string_view name) {
  constexpr std::string_view kServices[] = {"/sss/",      "/nscd/",     "/nslcd/",  "winbind",
                                            "/systemd/u", ".X11-unix/", "/wayland-"};
  return std::ranges::any_of(kServices, [&](auto service) { return Contains(name, service); });
}

// Calls `call` with the address of a socket's file at `path`, which may be too long for one.
template <typename Call>
int AtFile(std::string_view path, bool keep_reachable, Call call) {
  sockaddr_un address = {AF_UNIX};
  if (path.copy(address.sun_path, sizeof(address.sun_path) - 1) == path.size()) {
    return call(reinterpret_cast<sockaddr*>(&address), sizeof(address));
  }
  const Descriptor folder(Name(UpTo(path, path.rfind('/'))).c_str(), O_PATH);
  // Python tells other processes the name that the socket reports, so that has to stay good.
  const long file = keep_reachable ? syscall(SYS_fcntl, *folder, F_DUPFD_CLOEXEC, 3) : *folder;
  snprintf(address.sun_path, sizeof(address.sun_path), "/proc/%d/fd/%ld/%s", getpid(), file,
           BaseName(path).data());
  return call(reinterpret_cast<sockaddr*>(&address), sizeof(address));
}

template <typename Call>
int Connect(int socket, const sockaddr* to, socklen_t size, Call call) {
  const Address peer(to, size);
  if (SharedState() != nullptr && peer.is_file()) {
    return Reading(AT_FDCWD, peer.local.sun_path, kFollow,
                   [&](const char* own) { return AtFile(own, false, call); });
  }
  if (SharedState() != nullptr && !IsStream(socket)) NoteCalled(socket, peer);
  if (SharedState() != nullptr && peer.is_internet() && !IsOfTheRun(socket, peer))
    has_called_outside = true;
  // A rank may call before another listens, and then the kernel refuses it. To connect a UDP socket
  // sends nothing, and is how programs learn this machine's address.
  const bool allowed = !IsFenced() || !peer.is_internet() || !IsStream(socket) || IsVacant(peer) ||
                       IsOfTheRun(socket, peer);
  return allowed || Refuse(peer, ECONNREFUSED) ? call(to, size) : -1;
}

template <typename Call>
int Bind(int socket, const sockaddr* to, socklen_t size, Call call) {
  const Address asked(to, size);
  if (SharedState() == nullptr) return call(to, size);
  const int result = !asked.is_file()
                         ? call(to, size)
                         : Making(AT_FDCWD, asked.local.sun_path,
                                  [&](const char* own) { return AtFile(own, true, call); });
  if (result != 0) return Fail(errno == EEXIST ? EADDRINUSE : errno);
  if (!IsStream(socket)) NoteReachable(socket);
  return 0;
}

// These pass on the result of the call that found the peer.
int Accepted(int connection) {
  if (connection >= 0) NoteCaller(connection, Address(SYS_getpeername, connection));
  return connection;
}
ssize_t Received(ssize_t result, int socket, const void* from, socklen_t size) {
  if (result >= 0 && from != nullptr && size > 0 && !IsStream(socket))
    NoteCaller(socket, Address(static_cast<const sockaddr*>(from), size));
  return result;
}

}  // namespace

bool MaySend(int file, std::string_view start, const sockaddr* to, socklen_t size) {
  if (SharedState() == nullptr) return true;
  const int error = errno;
  const bool is_addressed = to != nullptr && size > 0;
  if (is_addressed) NoteCalled(file, Address(to, size));
  if (!IsFenced() && (fetches > 0 || !BeginsChangingRequest(start))) return errno = error, true;
  const Address peer = is_addressed ? Address(to, size) : Address(SYS_getpeername, file);
  const auto is_output = [&] {
    struct stat status;
    return syscall(SYS_fstat, file, &status) == 0 &&
           std::ranges::count(SharedState()->output_inodes, status.st_ino) > 0;
  };
  // A local peer with no name is the other end of a pair, or has called us.
  const bool is_nobody = peer.is_local()
                             ? peer.local_name().empty() || IsSystemService(peer.local_name())
                             : !peer.is_internet();
  const bool allowed = is_nobody || HasCalled(file, peer) || IsOfTheRun(file, peer);
  if (allowed || is_output()) return errno = error, true;
  // A client may pass over the error, and wait for an answer or send the rest of its request.
  if (IsStream(file)) shutdown(file, SHUT_RDWR);
  return Refuse(peer, ECONNRESET);
}

// For the Python in tools/trial/inside/layer. A connection without a descriptor is known only by
// its host.
extern "C" [[gnu::visibility("default")]] int gpuwatch_layer_may_send(int file, const char* data,
                                                                      size_t size,
                                                                      const char* host) {
  if (file >= 0) return MaySend(file, {data, size});
  if (fetches > 0 || !has_called_outside || !BeginsChangingRequest({data, size})) return 1;
  return SayRefused(Text<160>().Add("%s", host)), 0;
}
extern "C" [[gnu::visibility("default")]] void gpuwatch_layer_count_fetches(int change) {
  fetches += change;
}
extern "C" [[gnu::visibility("default")]] void gpuwatch_layer_refuse(const char* name) {
  SayRefused(Text<160>().Add("%s", name));
}

// clang-format off
#define WITH_ADDRESS [&](const sockaddr* own, socklen_t own_size) { return real(socket, own, own_size); }
HOOK(int, connect, (int socket, const sockaddr* to, socklen_t size), return Connect(socket, to, size, WITH_ADDRESS))
HOOK(int, bind, (int socket, const sockaddr* to, socklen_t size), return Bind(socket, to, size, WITH_ADDRESS))
// Before the call too, since a caller may come at once.
HOOK(int, listen, (int socket, int backlog), NoteReachable(socket); return real(socket, backlog) == 0 ? (NoteReachable(socket), 0) : -1)
HOOK(int, accept, (int socket, sockaddr* from, socklen_t* size), return Accepted(real(socket, from, size)))
HOOK(int, accept4, (int socket, sockaddr* from, socklen_t* size, int flags), return Accepted(real(socket, from, size, flags)))
HOOK(ssize_t, recvfrom, (int socket, void* data, size_t size, int flags, sockaddr* from, socklen_t* from_size),
     const ssize_t result = real(socket, data, size, flags, from, from_size); return Received(result, socket, from, from && from_size ? *from_size : 0))
HOOK(ssize_t, recvmsg, (int socket, msghdr* message, int flags),
     const ssize_t result = real(socket, message, flags); return result < 0 ? result : Received(result, socket, message->msg_name, message->msg_namelen))
HOOK(int, getaddrinfo, (const char* name, const char* service, const addrinfo* hints, addrinfo** found),
     const int result = real(name, service, hints, found); if (result == 0) NoteLookup(name, *found); return result)
HOOK(ssize_t, send, (int socket, const void* data, size_t size, int flags), return MaySend(socket, BytesAt(data, size)) ? real(socket, data, size, flags) : -1)
HOOK(ssize_t, sendto, (int socket, const void* data, size_t size, int flags, const sockaddr* to, socklen_t to_size),
     return MaySend(socket, BytesAt(data, size), to, to_size) ? real(socket, data, size, flags, to, to_size) : -1)
#define MAY_SEND(message) MaySend(socket, FirstOf((message).msg_iov, static_cast<ssize_t>((message).msg_iovlen)), static_cast<const sockaddr*>((message).msg_name), (message).msg_namelen)
HOOK(ssize_t, sendmsg, (int socket, const msghdr* message, int flags), return MAY_SEND(*message) ? real(socket, message, flags) : -1)
HOOK(int, sendmmsg, (int socket, mmsghdr* all, unsigned count, int flags),
     return std::all_of(all, all + count, [&](const mmsghdr& one) { return MAY_SEND(one.msg_hdr); }) ? real(socket, all, count, flags) : -1)
// clang-format on

}  // namespace gpuwatch::layer
