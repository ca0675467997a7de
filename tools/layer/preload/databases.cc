#include "tools/layer/preload/databases.h"

#include <array>
#include <cstdlib>
#include <ctime>

#include "tools/layer/preload/copies.h"

namespace gpuwatch::layer {
namespace {

// From SQLite's description of its file formats.
constexpr std::string_view kMagic = "SQLite format 3";
constexpr std::string_view kLog = "-wal";
constexpr std::string_view kJournal = "-journal";
constexpr std::string_view kIndex = "-shm";
constexpr std::string_view kCompanions[] = {kLog, kJournal, kIndex};
constexpr struct flock kReadersLock = {F_RDLCK, SEEK_SET, 0x40000002, 510};
constexpr struct flock kNoCheckpoint = {F_RDLCK, SEEK_SET, 123, 1};  // in the index

// Without a log, a reader's lock holds the writer up, so it is taken only for a copy that is quick.
constexpr off_t kQuicklyCopied = 256 << 20;

std::array<char, 32> StartOf(const Name& path) {
  std::array<char, 32> start = {};
  syscall(SYS_read, *Descriptor(path.c_str(), O_RDONLY | O_NONBLOCK), start.data(), start.size());
  return start;
}

bool Take(const Descriptor& file, const struct flock& lock) {
  constexpr timespec kPause = {0, 200'000};
  for (int tries = 1000; file && tries > 0; --tries, nanosleep(&kPause, nullptr)) {
    if (syscall(SYS_fcntl, *file, F_OFD_SETLK, &lock) == 0) return true;
  }
  return false;
}

bool HasWriter(const Descriptor& file) {
  struct flock reserved = {F_RDLCK, SEEK_SET, 0x40000001, 1};
  return syscall(SYS_fcntl, *file, F_OFD_GETLK, &reserved) == 0 && reserved.l_type != F_UNLCK;
}

int64_t Nanoseconds(timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

// One that isn't there is hidden, since a later one would belong to a later state of the database.
bool CopyCompanion(const Name& real, const Name& own) {
  struct stat status;
  syscall(SYS_unlink, own.c_str());
  if (Lstat(real, status) && CopyFile(real.c_str(), own.c_str(), status, true)) return true;
  return errno == ENOENT && (syscall(SYS_unlink, own.c_str()),
                             Checked(syscall(SYS_symlink, kDeleted.data(), own.c_str())) == 0);
}

}  // namespace

bool IsDatabase(const Name& real) {
  return std::string_view(StartOf(real).data(), kMagic.size()) == kMagic;
}

bool IsWorthCopyingToRead(const Node& database) {
  struct stat log;
  return database.status.st_size <= kQuicklyCopied || Lstat(Name(database.real).Add(kLog), log);
}

bool CopyDatabase(const Node& database, const Name& work) {
  constexpr int kMostTries = 10;
  // A file's time goes in ticks, so a recent one may hide a second write.
  constexpr int64_t kTick = 20'000'000;
  const Name& real = database.real;
  std::array<bool, std::size(kCompanions)> is_runs = {};
  struct stat before;
  for (size_t i = 0; i < is_runs.size(); ++i) {
    is_runs[i] = Lstat(Name(database.own).Add(kCompanions[i]), before);
  }
  for (int tries = 0; tries < kMostTries; ++tries) {
    // The first try takes no lock. The others take those that any reader of the database would.
    const Descriptor file(real.c_str(), O_RDONLY);
    const Descriptor index(Name(real).Add(kIndex).c_str(), O_RDONLY);
    const bool is_held = tries > 0 && IsWorthCopyingToRead(database) && Take(file, kReadersLock) &&
                         (!index || Take(index, kNoCheckpoint));
    timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (!Lstat(real, before)) return false;
    if (!is_held && std::abs(Nanoseconds(now) - Nanoseconds(before.st_mtim)) < kTick) {
      constexpr timespec kPause = {0, kTick};
      nanosleep(&kPause, nullptr);
      continue;
    }
    const auto log = StartOf(Name(real).Add(kLog));
    syscall(SYS_unlink, work.c_str());
    if (!CopyFile(real.c_str(), work.c_str(), before, /*with_contents=*/true)) return false;
    for (size_t i = 0; i < is_runs.size(); ++i) {
      if (!is_runs[i] &&
          !CopyCompanion(Name(real).Add(kCompanions[i]), Name(database.own).Add(kCompanions[i]))) {
        return false;
      }
    }
    // A writer that we hold up has changed nothing yet, but its journal would look like a crash's.
    if (is_held && HasWriter(file)) CopyCompanion(Name(), Name(database.own).Add(kJournal));
    struct stat after;
    if (Lstat(real, after) && Nanoseconds(after.st_mtim) == Nanoseconds(before.st_mtim) &&
        StartOf(Name(real).Add(kLog)) == log) {
      return true;
    }
  }
  for (size_t i = 0; i < is_runs.size(); ++i) {
    if (!is_runs[i]) syscall(SYS_unlink, Name(database.own).Add(kCompanions[i]).c_str());
  }
  Tell("another program is writing to ", database.path(), " too often for it to be copied");
  return errno = EBUSY, false;
}

}  // namespace gpuwatch::layer
