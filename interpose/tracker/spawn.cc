#include "interpose/tracker/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <string_view>

#include "interpose/base/mutex.h"
#include "interpose/base/pages.h"

// glibc's other name for clone. ThreadSanitizer intercepts the usual one, takes it for a fork, and
// ends the program.
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

namespace gpuwatch {
namespace {

constexpr size_t kStackSize = 64 << 10;
constexpr int kExecFailed = 127;
constexpr long kCloseRange = 436;  // older headers don't name it

constexpr size_t kSignalSetSize = 8;

// The two children share the program's memory, but not its descriptors or signals. So they make
// system calls directly: a sanitizer or another preload would book libc's as the program's own.
struct Job {
  const char* const* arguments;
  const char* const* environment;
  char* program_stack;
  int patience_millis;
  int stderr_fd;
};

int Exec(void* argument) {
  const Job& job = *static_cast<Job*>(argument);
  syscall(SYS_execve, job.arguments[0], job.arguments, job.environment);
  return kExecFailed;
}

void KeepOnlyStderr(int stderr_fd) {
  const bool has_stderr = syscall(SYS_dup2, stderr_fd, STDERR_FILENO) >= 0;
  if (syscall(kCloseRange, 3, ~0U, 0) != 0) {
    for (long fd = std::min(sysconf(_SC_OPEN_MAX), 65536L); fd >= 3; --fd) syscall(SYS_close, fd);
  }
  if (!has_stderr) syscall(SYS_close, STDERR_FILENO);
  syscall(SYS_close, STDIN_FILENO);
  syscall(SYS_close, STDOUT_FILENO);
  long null = 0;
  while ((null = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR)) >= 0 &&
         null <= STDERR_FILENO) {
  }
  syscall(SYS_close, null);
}

// exec makes any child send SIGCHLD. This go-between never execs, so it can end silently.
int Supervise(void* argument) {
  const Job& job = *static_cast<Job*>(argument);
  KeepOnlyStderr(job.stderr_fd);
  const unsigned long default_action[4] = {};
  syscall(SYS_rt_sigaction, SIGCHLD, default_action, nullptr, kSignalSetSize);
  const pid_t pid = __clone(Exec, job.program_stack, CLONE_VM | CLONE_VFORK | SIGCHLD, argument);
  if (pid < 0) return static_cast<int>(Spawned::kFailed);
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  const timespec patience = {job.patience_millis / 1000, job.patience_millis % 1000 * 1'000'000L};
  syscall(SYS_rt_sigtimedwait, &child, nullptr, &patience, kSignalSetSize);
  int status = 0;
  if (syscall(SYS_wait4, pid, &status, WNOHANG, nullptr) != pid) {
    // Not waited for: a process stuck in the driver outlives even this.
    syscall(SYS_kill, pid, SIGKILL);
    return static_cast<int>(Spawned::kTimedOut);
  }
  const bool not_started = WIFEXITED(status) && WEXITSTATUS(status) == kExecFailed;
  return static_cast<int>(status == 0   ? Spawned::kSucceeded
                          : not_started ? Spawned::kNotStarted
                                        : Spawned::kFailed);
}

}  // namespace

Spawned SpawnAndWait(const char* const arguments[], int patience_millis, int stderr_fd) {
  const NoCancel no_cancel;
  char** const variables = environ;
  size_t count = 0;
  while (variables && variables[count]) ++count;
  const Scratch<const char*> environment(count + 1);
  const Scratch<char> stacks(2 * kStackSize);
  if (!environment.get() || !stacks.get()) return Spawned::kFailed;
  std::copy_if(variables, variables + count, environment.get(), [](const char* entry) {
    return entry && !std::string_view(entry).starts_with("LD_PRELOAD=");
  });
  Job job = {arguments, environment.get(), stacks.get() + kStackSize, patience_millis, stderr_fd};

  // The children share our memory, so none of the program's handlers may run in them.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const pid_t pid = __clone(Supervise, stacks.get() + 2 * kStackSize, CLONE_VM | CLONE_VFORK, &job);
  int status = 0;
  const bool ended = pid > 0 && waitpid(pid, &status, __WCLONE) == pid && WIFEXITED(status);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return ended ? static_cast<Spawned>(WEXITSTATUS(status)) : Spawned::kFailed;
}

}  // namespace gpuwatch
