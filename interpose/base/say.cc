#include "interpose/base/say.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "interpose/base/mutex.h"

namespace gpuwatch {

bool HasStderr() {
  static constinit std::atomic<int> open_at_start = -1;
  if (open_at_start < 0) open_at_start = fcntl(STDERR_FILENO, F_GETFD) != -1;
  // A deliberate redirection goes through dup2, which clears this flag. Most other opens set it.
  return open_at_start && fcntl(STDERR_FILENO, F_GETFD) == 0;
}

void Say(const char* format, ...) {
  if (!HasStderr()) return;
  char line[1280] = "gpuwatch: ";
  const size_t prefix = strlen(line);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line + prefix, sizeof(line) - prefix, format, arguments);
  va_end(arguments);
  const size_t size = strlen(line);
  std::replace_if(
      line, line + size, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  line[size] = '\n';

  const NoCancel no_cancel;
  sigset_t fatal;
  sigset_t previous;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGPIPE);
  sigaddset(&fatal, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &fatal, &previous);
  if (write(STDERR_FILENO, line, size + 1) < 0) {
    const timespec no_wait{};
    sigtimedwait(&fatal, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace gpuwatch
