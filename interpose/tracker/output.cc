#include "interpose/tracker/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>

#include "interpose/base/mutex.h"
#include "interpose/capture/places.h"
#include "interpose/loader/module.h"
#include "interpose/tracker/job.h"
#include "interpose/tracker/settings.h"

namespace gpuwatch {
namespace {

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
