#include "tools/trial/input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <system_error>
#include <utility>

namespace gpuwatch::trial {
namespace {

bool IsReady(int descriptor, int16_t event) {
  constexpr int kMillis = 50;
  pollfd one = {.fd = descriptor, .events = event};
  return poll(&one, 1, kMillis) > 0;
}

// Sends what earlier trials were sent, and then reads on, only as fast as the command does.
void Relay(const std::stop_token& stop, int to) {
  static std::FILE* const kKept = std::tmpfile();
  static bool has_ended = false;
  std::array<char, 1 << 16> bytes;
  for (off_t sent = 0; kKept && !stop.stop_requested();) {
    if (const ssize_t kept = pread(fileno(kKept), bytes.data(), bytes.size(), sent); kept > 0) {
      if (!IsReady(to, POLLOUT)) continue;
      sent += std::max<ssize_t>(write(to, bytes.data(), kept), 0);
    } else if (has_ended) {
      break;
    } else if (IsReady(STDIN_FILENO, POLLIN)) {
      const ssize_t count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, bytes.data(), bytes.size()));
      has_ended = count <= 0 || pwrite(fileno(kKept), bytes.data(), count, sent) != count;
    }
  }
  close(to);
}

}  // namespace

Input::Input(bool reads_terminal) {
  struct stat status = {};
  // To read a terminal from the background would stop this process.
  const bool is_absent =
      fstat(STDIN_FILENO, &status) != 0 ||
      (isatty(STDIN_FILENO) != 0 && (!reads_terminal || tcgetpgrp(STDIN_FILENO) != getpgrp()));
  if (is_absent) {
    descriptor_ = open("/dev/null", O_RDONLY | O_CLOEXEC);
  } else if (S_ISREG(status.st_mode)) {
    static const off_t kStart = lseek(STDIN_FILENO, 0, SEEK_CUR);
    lseek(STDIN_FILENO, kStart, SEEK_SET);
    descriptor_ = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  } else if (int ends[2]; pipe2(ends, O_CLOEXEC) == 0) {
    descriptor_ = ends[0];
    feeding_ = ends[1];
    fcntl(feeding_, F_SETFL, O_NONBLOCK);
  }
  if (descriptor_ < 0) {
    throw std::system_error(errno, std::generic_category(), "can't pass on standard input");
  }
}

void Input::Feed() {
  if (feeding_ >= 0) feeder_ = std::jthread(Relay, std::exchange(feeding_, -1));
}

Input::~Input() {
  feeder_ = {};
  close(descriptor_);
  close(feeding_);
}

}  // namespace gpuwatch::trial
