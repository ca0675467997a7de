#include "interpose/tracker/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>

#include "interpose/base/mutex.h"
#include "interpose/base/pages.h"
#include "interpose/capture/places.h"
#include "interpose/loader/module.h"
#include "interpose/tracker/settings.h"

namespace gpuwatch {
namespace {

bool WasLaunchedWatched(pid_t pid) {
  constexpr size_t kSize = 256 << 10;
  const Scratch<char> buffer(kSize);
  if (!buffer.get()) return false;
  auto rest =
      capture::ReadStart(Text<32>().Add("/proc/%d/environ", pid).c_str(), buffer.get(), kSize);
  while (!rest.empty()) {
    const std::string_view entry = rest.data();
    if (entry.starts_with("LD_PRELOAD=")) return Contains(entry, "libgpuwatch");
    rest = From(rest, entry.size() + 1);
  }
  return false;
}

void Mark(const char* suffix) {
  if (!GetSettings().checks()) return;
  const NoCancel no_cancel;
  Output output = CaptureFolder();
  const auto status = capture::StatusOf(getpid());
  if (output.error != 0 || !status) return;
  output.folder.Add("/%s.%s-%d-%" PRIu64 "%s", RunName().c_str(), capture::HostName().c_str(),
                    getpid(), status->start_ticks, suffix);
  const int fd = open(output.folder.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (fd >= 0) close(fd);
}

}  // namespace

// Setting a variable for the children would change what the program sees. So a run is named after
// its oldest watched ancestor, short of an interactive shell, which starts a group for each job.
Text<128> RunName() {
  if (!GetSettings().run.empty()) return GetSettings().run;
  pid_t root = getpid();
  auto status = capture::StatusOf(root).value_or(capture::ProcessStatus{});
  while (const auto parent = capture::StatusOf(status.parent)) {
    const bool new_job = parent->session == status.session && parent->group != status.group &&
                         status.foreground_group > 0;
    if (new_job || !WasLaunchedWatched(status.parent)) break;
    root = status.parent;
    status = *parent;
  }
  return Text<128>().Add("%s-%d-%" PRIu64, capture::HostName().c_str(), root, status.start_ticks);
}

Output CaptureFolder() {
  Output output;
  if (const Path& out = GetSettings().out; !out.empty()) {
    errno = ENAMETOOLONG;
    const bool usable =
        !out.cut() && capture::MakeFolders(out.c_str()) && access(out.c_str(), W_OK | X_OK) == 0;
    if (!usable || capture::IsLocal(out.c_str())) return {out, false, usable ? 0 : errno};
    output.copy_out = true;
  }
  if (!capture::PrivateFolder(output.folder) ||
      !capture::MakeFolders(output.folder.Add("/%s", RunName().c_str()).c_str())) {
    output.error = errno;
  }
  return output;
}

void MarkWatched() { Mark(capture::kWatchedSuffix); }
void MarkFailed() { Mark(capture::kFailedSuffix); }

void MarkIfCpuOnly() {
  const auto loaded = [](std::string_view name) {
    return AnyModule(
        [&](const Module& module) { return BaseName(module.path()).starts_with(name); });
  };
  if (GetSettings().checks() && loaded("libtorch_cpu.so") && !loaded("libc10_cuda.so")) {
    Mark(capture::kCpuOnlySuffix);
  }
}

}  // namespace gpuwatch
