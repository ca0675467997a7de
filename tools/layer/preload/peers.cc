#include "tools/layer/preload/peers.h"

#include "interpose/base/hash.h"
#include "tools/layer/descriptor.h"

namespace gpuwatch::layer {
namespace {

enum class Role : uint32_t { kOwn, kCaller, kCalled };

// IPv4's addresses are taken in their IPv6 form, since either kind of socket may show one.
in6_addr HostOf(const Address& address) {
  if (address.any.sa_family == AF_INET6) return address.v6.sin6_addr;
  in6_addr host = {};
  host.s6_addr32[2] = htonl(0xffff);
  host.s6_addr32[3] = address.v4.sin_addr.s_addr;
  return host;
}

bool IsWildcard(const in6_addr& host) {
  return IN6_IS_ADDR_UNSPECIFIED(&host) || (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr32[3] == 0);
}

uint64_t KeyOf(Role role, int socket, const Address& address, bool on_any_host = false) {
  Hash hash;
  hash.Add(IsStream(socket), static_cast<uint32_t>(role));
  if (address.is_local()) return hash.AddBytes(address.local_name()).value();
  const in6_addr host = HostOf(address);
  return hash.AddRecord(on_any_host || IsWildcard(host) ? in6_addr{} : host)
      .Add(address.v4.sin_port)
      .value();
}

// A full neighbourhood loses its first key, which can only refuse an old peer.
constexpr size_t kNeighbours = 16;
std::atomic<uint64_t>& SlotOf(uint64_t key, size_t step) {
  return SharedState()->peers[(key + step) % SharedState()->peers.size()];
}

bool Has(uint64_t key) {
  for (size_t step = 0; step < kNeighbours; ++step) {
    if (SlotOf(key, step) == key) return true;
  }
  return false;
}

void Add(uint64_t key) {
  for (size_t step = 0; step < kNeighbours; ++step) {
    uint64_t found = 0;
    if (SlotOf(key, step).compare_exchange_strong(found, key) || found == key) return;
  }
  SlotOf(key, 0) = key;
}

// The kernel lets a socket bind to a broadcast address too, but not connect to one.
bool IsThisMachine(Address address) {
  const in6_addr host = HostOf(address);
  if (IN6_IS_ADDR_V4MAPPED(&host) ? IN_MULTICAST(ntohl(host.s6_addr32[3]))
                                  : IN6_IS_ADDR_MULTICAST(&host)) {
    return false;
  }
  const Descriptor probe(syscall(SYS_socket, address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const Address whole = address;
  address.v4.sin_port = 0;
  return syscall(SYS_bind, *probe, &address.any, address.size) == 0 &&
         syscall(SYS_connect, *probe, &whole.any, whole.size) == 0;
}

}  // namespace

bool IsStream(int socket) {
  int type = 0;
  socklen_t size = sizeof(type);
  return getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type != SOCK_DGRAM;
}

void NoteReachable(int socket) {
  const Address own(SYS_getsockname, socket);
  if (SharedState() != nullptr && (own.is_local() || (own.is_internet() && own.v4.sin_port != 0))) {
    Add(KeyOf(Role::kOwn, socket, own));
  }
}

void NoteCaller(int socket, const Address& peer) {
  if (SharedState() == nullptr || (!peer.is_internet() && !peer.is_local())) return;
  if (!Has(KeyOf(Role::kCalled, socket, peer))) Add(KeyOf(Role::kCaller, socket, peer));
}

void NoteCalled(int socket, const Address& peer) { Add(KeyOf(Role::kCalled, socket, peer)); }

bool HasCalled(int socket, const Address& peer) { return Has(KeyOf(Role::kCaller, socket, peer)); }

bool IsOfTheRun(int socket, const Address& peer) {
  if (Has(KeyOf(Role::kOwn, socket, peer))) return true;
  if (peer.is_local()) return false;
  // To call the wildcard address is to call the loopback one.
  if (peer.any.sa_family == AF_INET && peer.v4.sin_addr.s_addr == 0) {
    Address loopback = peer;
    loopback.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return Has(KeyOf(Role::kOwn, socket, loopback));
  }
  return Has(KeyOf(Role::kOwn, socket, peer, /*on_any_host=*/true)) && IsThisMachine(peer);
}

bool IsVacant(const Address& address) {
  const Descriptor probe(syscall(SYS_socket, address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(*probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  return syscall(SYS_bind, *probe, &address.any, address.size) == 0;
}

}  // namespace gpuwatch::layer
