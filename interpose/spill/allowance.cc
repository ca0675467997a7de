#include "interpose/spill/allowance.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "interpose/base/aside.h"
#include "interpose/capture/spill_files.h"
#include "interpose/tracker/job.h"

namespace gpuwatch::spill {
namespace {

using capture::Allowance;

constinit Mutex mutex;
constinit bool opened GUARDED_BY(mutex) = false;
constinit Allowance* allowance GUARDED_BY(mutex) = nullptr;
constinit Allowance::Share* own GUARDED_BY(mutex) = nullptr;

// The driver takes back what a killed process had pinned.
bool IsGone(int64_t pid) {
  return pid == 0 || (kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH);
}

Allowance* Map(const Path& path) {
  void* memory = MAP_FAILED;
  WithDescriptor([&] {
    const int fd = open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return false;
    if (lseek(fd, 0, SEEK_END) == sizeof(Allowance))
      memory = mmap(nullptr, sizeof(Allowance), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return true;
  });
  return memory == MAP_FAILED ? nullptr : static_cast<Allowance*>(memory);
}

}  // namespace

Bytes OpenAllowance(Recorder& recorder) {
  const Lock lock(mutex);
  if (!std::exchange(opened, true)) {
    const NoCancel no_cancel;
    recorder.Notify(Reporter::Event::kSpillLimit);
    const std::string_view capture = recorder.store.path().view();
    allowance = Map(Path().Add("%.*s/%s%s", static_cast<int>(capture.rfind('/')), capture.data(),
                               RunName().c_str(), capture::kAllowanceSuffix));
    for (size_t i = 0; allowance && !own && i < std::size(allowance->shares); ++i) {
      Allowance::Share& share = allowance->shares[i];
      int64_t holder = share.pid;
      if ((holder != getpid() && !IsGone(holder)) ||
          !share.pid.compare_exchange_strong(holder, getpid()))
        continue;
      share.bytes = 0;
      own = &share;
    }
  }
  return own ? allowance->limit : 0;
}

// Two processes that ask at once may both be refused, but are never both given too much.
bool Charge(Bytes bytes) {
  const Lock lock(mutex);
  if (!own || bytes > allowance->limit) return false;
  own->bytes += bytes;
  if (bytes <= 0) return true;
  Bytes total = 0;
  for (const Allowance::Share& share : allowance->shares) {
    if (share.bytes > 0 && (&share == own || !IsGone(share.pid))) total += share.bytes;
  }
  if (total <= allowance->limit) return true;
  own->bytes -= bytes;
  return false;
}

void ForgetAllowance() UNDER_CALLERS_LOCK {
  new (&mutex) Mutex;
  opened = false;
  own = nullptr;
}

}  // namespace gpuwatch::spill
