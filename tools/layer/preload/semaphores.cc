// A named semaphore is a file in /dev/shm, which libc would make by calls that we can't see.
#include <semaphore.h>
#include <sys/mman.h>

#include <climits>

#include "tools/layer/preload/changes.h"

namespace gpuwatch::layer {
namespace {

Name FileOf(std::string_view name) {
  return Name("/dev/shm/sem.").Add(From(name, name.find_first_not_of('/')));
}

sem_t* OpenSemaphore(const char* name, int flags, mode_t mode, unsigned value) {
  if ((flags & O_CREAT) != 0 && value > SEM_VALUE_MAX) return Fail<sem_t*>(EINVAL);
  // No other process may find it before it has its value.
  const Lock lock;
  const Descriptor file(open(FileOf(name).c_str(),
                             (flags & (O_CREAT | O_EXCL)) | O_RDWR | O_NOFOLLOW | O_CLOEXEC, mode));
  if (!file) return SEM_FAILED;
  if (syscall(SYS_lseek, *file, 0, SEEK_END) == 0) {
    sem_t fresh = {};
    sem_init(&fresh, /*pshared=*/1, value);
    if (Checked(syscall(SYS_write, *file, &fresh, sizeof(fresh))) < 0) return SEM_FAILED;
  }
  void* mapped = mmap(nullptr, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0);
  return mapped == MAP_FAILED ? SEM_FAILED : static_cast<sem_t*>(mapped);
}

}  // namespace

// clang-format off
HOOK(sem_t*, sem_open, (const char* name, int flags, mode_t mode, unsigned value),
     return (SharedState() ? OpenSemaphore : real)(name, flags, mode, value))
HOOK(int, sem_close, (sem_t* semaphore), return SharedState() ? munmap(semaphore, sizeof(sem_t)) : real(semaphore))
HOOK(int, sem_unlink, (const char* name), return SharedState() ? Remove(AT_FDCWD, FileOf(name).c_str(), 0) : real(name))
// clang-format on

}  // namespace gpuwatch::layer
