#include "interpose/stacks/checked_memory.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace gpuwatch {
namespace {

constexpr uintptr_t kPage = 4096;
constexpr uintptr_t kNear = 64 * kPage;

// The part of this thread's stack that is known to be there, which spares nearly every check.
constinit thread_local uintptr_t stack_start = 0;
constinit thread_local uintptr_t stack_end = 0;

// The kernel copies the eight bytes in before it finds that -1 is no valid request.
bool IsReadable(uintptr_t address) {
  const int error = errno;
  const bool readable =
      address != 0 && syscall(SYS_rt_sigprocmask, -1, address, nullptr, 8) != 0 && errno == EINVAL;
  errno = error;
  return readable;
}

bool IsOnStack(uintptr_t address) {
  const uintptr_t here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) & -kPage;
  // Far from where it was, the thread is on another stack, such as a fibre's.
  if (here >= stack_end || here + kNear < stack_start) stack_start = here, stack_end = here + kPage;
  if (here < stack_start) stack_start = here;
  if (address < here || address - here > stack_end - here + kNear) return false;
  while (address + sizeof(address) > stack_end && IsReadable(stack_end)) stack_end += kPage;
  return address + sizeof(address) <= stack_end;
}

}  // namespace

int AccessMemory(void* /*address_space*/, uintptr_t address, uintptr_t* value, int write,
                 void* /*cursor*/) {
  if (write) {
    memcpy(reinterpret_cast<void*>(address), value, sizeof(*value));
  } else if (IsOnStack(address) || IsReadable(address)) {
    memcpy(value, reinterpret_cast<const void*>(address), sizeof(*value));
  } else {
    return -1;
  }
  return 0;
}

}  // namespace gpuwatch
