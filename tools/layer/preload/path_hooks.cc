// The calls of libc that take a path. libc calls its own functions directly, so each of its ways to
// a file needs a row. Programs that were built before glibc 2.33 call the __xstat family.
#undef _FORTIFY_SOURCE  // it defines some of these functions inline

#include <sys/sysmacros.h>
#include <sys/time.h>
#include <utime.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "tools/layer/preload/changes.h"

namespace gpuwatch::layer {
namespace {

using Path = const char*;
constexpr int kHere = AT_FDCWD;
constexpr int kNoFollow = AT_SYMLINK_NOFOLLOW;

constinit std::atomic<void*> libc_openat = nullptr;
[[gnu::constructor]] void* LibcOpenat() { return Next(libc_openat, "openat"); }

// By libc, where a thread that waits to open a pipe can be cancelled.
int Open(int folder, Path path, int flags, mode_t mode) {
  return Opening(folder, path, flags, /*may_withhold=*/true, [&](Path own, int with) {
    const int file = reinterpret_cast<decltype(&openat)>(LibcOpenat())(folder, own, with, mode);
    if (SharedState() != nullptr) NoteDescriptor(static_cast<int>(Checked(file)));
    WriteThroughIfNamed(own, file);
    return file;
  });
}

template <typename Call>
FILE* OpenStream(Path path, std::string_view mode, Call call) {
  mode = UpTo(mode, mode.find(','));
  const int flags = (Contains(mode, "+") || !mode.starts_with('r') ? O_RDWR : O_RDONLY) |
                    (mode.starts_with('r') ? 0 : O_CREAT) | (mode.starts_with('w') ? O_TRUNC : 0) |
                    (Contains(mode, "x") ? O_EXCL : 0);
  if (path == nullptr) return call(path);
  return Opening(kHere, path, flags, /*may_withhold=*/false, [&](Path own, int) {
    FILE* stream = call(own);
    if (stream != nullptr) WriteThroughIfNamed(own, fileno(stream));
    return stream;
  });
}

// libc fills in the end of the name, which the program has to learn.
template <typename Call>
auto MakeTemporary(char* name, Call call) {
  return Making(kHere, name, [&](Path own) {
    Name filled(own);
    const auto result = call(own == name ? name : const_cast<char*>(filled.c_str()));
    const std::string_view made = BaseName(filled.view());
    if (own != name) made.copy(name + strlen(name) - made.size(), made.size());
    return result;
  });
}

int Stat(int folder, Path path, struct stat* status, int flags) {
  const int before = errno;
  Node node;
  if (FindMachineFile(path, node.real)) path = node.real.c_str();
  const bool plain =
      SharedState() == nullptr || path == node.real.c_str() || !path || *path == '\0';
  const int error = plain ? ENAMETOOLONG : Resolve(folder, path, FollowUnless(flags), node);
  if (error == ENAMETOOLONG) {
    if (syscall(SYS_newfstatat, folder, path, &node.status, flags) != 0) return -1;
    Disguise(node.status);
  } else if (error != 0 || !node.exists) {
    return Fail(error != 0 ? error : ENOENT);
  }
  *status = node.status;
  return errno = before, 0;
}

int StatOpenFile(int file, struct stat* status) {
  return syscall(SYS_fstat, file, status) == 0 ? (Disguise(*status), 0) : -1;
}

int AgreeWithStat(int folder, Path path, int flags, struct statx* extended) {
  struct stat status;
  if (SharedState() == nullptr ||
      Stat(folder, path, &status, flags & (kNoFollow | AT_EMPTY_PATH)) != 0) {
    return 0;
  }
  extended->stx_ino = status.st_ino;
  extended->stx_dev_major = major(status.st_dev);
  extended->stx_dev_minor = minor(status.st_dev);
  extended->stx_mode = status.st_mode;
  extended->stx_nlink = status.st_nlink;
  extended->stx_mtime = {status.st_mtim.tv_sec, static_cast<uint32_t>(status.st_mtim.tv_nsec)};
  return 0;
}

// The kernel names the layer in what it says of the working folder and of descriptors.
char* Unveiled(char* path) {
  if (path == nullptr || SharedState() == nullptr) return path;
  const std::string_view seen = AsSeen(path);
  return static_cast<char*>(memmove(path, seen.data(), seen.size() + 1));
}

ssize_t ReadLink(int folder, Path path, char* text, size_t size) {
  return Reading(folder, path, 0, [&](Path own) -> ssize_t {
    Name target;
    if (SharedState() == nullptr || !target.ReadLink(own, folder) || target.full()) {
      return syscall(SYS_readlinkat, folder, own, text, size);
    }
    return static_cast<ssize_t>(AsSeen(target.view()).copy(text, size));
  });
}

char* RealPath(Path path, char* text) {
  Node node;
  if (const int error = Resolve(kHere, path, kFollow, node)) return Fail<char*>(error);
  if (!node.exists) return Fail<char*>(ENOENT);
  const std::string_view found = node.path().empty() ? "/" : node.path();
  return text == nullptr ? strdup(found.data())
                         : static_cast<char*>(memcpy(text, found.data(), found.size() + 1));
}

int SetTimes(int folder, Path path, const timespec* times, int flags) {
  return Altering(folder, path, FollowUnless(flags), [&](Path own) {
    return syscall(SYS_utimensat, kHere, own, times, flags & kNoFollow);
  });
}

int SetTimes(int folder, Path path, const timeval* times, int flags) {
  const auto precise = [&](int i) { return timespec{times[i].tv_sec, times[i].tv_usec * 1000}; };
  return SetTimes(folder, path, times ? std::array{precise(0), precise(1)}.data() : nullptr, flags);
}

int SetTimes(Path path, const utimbuf* times) {
  const auto whole = [](time_t seconds) { return timespec{seconds, 0}; };
  return SetTimes(kHere, path,
                  times ? std::array{whole(times->actime), whole(times->modtime)}.data() : nullptr,
                  0);
}

int SetOwner(int folder, Path path, uid_t user, gid_t group, int flags) {
  return Altering(folder, path, FollowUnless(flags), [&](Path own) {
    return syscall(SYS_fchownat, kHere, own, user, group, flags & kNoFollow);
  });
}

int Truncate(Path path, off_t size) {
  return Opening(kHere, path, O_WRONLY | (size == 0 ? O_TRUNC : 0), /*may_withhold=*/false,
                 [&](Path own, int) { return static_cast<int>(syscall(SYS_truncate, own, size)); });
}

int RemoveEither(Path path) {
  return Remove(kHere, path, 0) == 0 ? 0 : errno == EISDIR ? Remove(kHere, path, AT_REMOVEDIR) : -1;
}

FILE* TemporaryStream() {
  char name[] = "/tmp/tmpfXXXXXX";
  const int file = mkstemp(name);
  return file < 0 ? nullptr : (Remove(kHere, name, 0), fdopen(file, "w+"));
}

}  // namespace

// clang-format off
#define OPEN(folder) va_list rest; va_start(rest, flags); const mode_t mode = va_arg(rest, mode_t); \
                     va_end(rest); return Open(folder, path, flags, mode)
HOOK_AND_64(int, open, (Path path, int flags, ...), OPEN(kHere))
HOOK_AND_64(int, openat, (int folder, Path path, int flags, ...), OPEN(folder))
HOOK(int, __open_2, (Path path, int flags), return Open(kHere, path, flags, 0))
HOOK(int, __open64_2, (Path path, int flags), return Open(kHere, path, flags, 0))
HOOK(int, __openat_2, (int folder, Path path, int flags), return Open(folder, path, flags, 0))
HOOK(int, __openat64_2, (int folder, Path path, int flags), return Open(folder, path, flags, 0))
HOOK_AND_64(int, creat, (Path path, mode_t mode), return Open(kHere, path, O_WRONLY | O_CREAT | O_TRUNC, mode))
HOOK_AND_64(FILE*, fopen, (Path path, Path mode), return OpenStream(path, mode, [&](Path own) { return real(own, mode); }))
HOOK_AND_64(FILE*, freopen, (Path path, Path mode, FILE* old), return OpenStream(path, mode, [&](Path own) { return real(own, mode, old); }))
HOOK_AND_64(FILE*, tmpfile, (), return SharedState() ? TemporaryStream() : real())

#define TEMPORARY(...) MakeTemporary(name, [&](char* own) { return real(own __VA_OPT__(,) __VA_ARGS__); })
HOOK_AND_64(int, mkstemp, (char* name), return TEMPORARY())
HOOK_AND_64(int, mkstemps, (char* name, int suffix), return TEMPORARY(suffix))
HOOK_AND_64(int, mkostemp, (char* name, int flags), return TEMPORARY(flags))
HOOK_AND_64(int, mkostemps, (char* name, int suffix, int flags), return TEMPORARY(suffix, flags))
HOOK(char*, mkdtemp, (char* name), return TEMPORARY() ? name : nullptr)

HOOK_AND_64(int, stat, (Path path, struct stat* to), return Stat(kHere, path, to, 0))
HOOK_AND_64(int, lstat, (Path path, struct stat* to), return Stat(kHere, path, to, kNoFollow))
HOOK_AND_64(int, fstat, (int file, struct stat* to), return StatOpenFile(file, to))
HOOK_AND_64(int, fstatat, (int folder, Path path, struct stat* to, int flags), return Stat(folder, path, to, flags))
HOOK_AND_64(int, __xstat, (int, Path path, struct stat* to), return Stat(kHere, path, to, 0))
HOOK_AND_64(int, __lxstat, (int, Path path, struct stat* to), return Stat(kHere, path, to, kNoFollow))
HOOK_AND_64(int, __fxstat, (int, int file, struct stat* to), return StatOpenFile(file, to))
HOOK_AND_64(int, __fxstatat, (int, int folder, Path path, struct stat* to, int flags), return Stat(folder, path, to, flags))

#define READ(folder, how, ...) Reading(folder, path, how, [&](Path own) { return real(__VA_ARGS__); })
HOOK(int, statx, (int folder, Path path, int flags, unsigned mask, struct statx* to),
     return READ(folder, FollowUnless(flags), folder, own, flags, mask, to) == 0 ? AgreeWithStat(folder, path, flags, to) : -1)
HOOK(int, access, (Path path, int mode), return READ(kHere, kFollow, own, mode))
HOOK(int, eaccess, (Path path, int mode), return READ(kHere, kFollow, own, mode))
HOOK(int, euidaccess, (Path path, int mode), return READ(kHere, kFollow, own, mode))
HOOK(int, faccessat, (int folder, Path path, int mode, int flags), return READ(folder, FollowUnless(flags), folder, own, mode, flags))
HOOK(int, chdir, (Path path), return READ(kHere, kFollow, own))
HOOK_AND_64(int, statfs, (Path path, void* to), return READ(kHere, kFollow, own, to))
HOOK_AND_64(int, statvfs, (Path path, void* to), return READ(kHere, kFollow, own, to))
HOOK(long, pathconf, (Path path, int name), return READ(kHere, kFollow, own, name))
HOOK(int, inotify_add_watch, (int file, Path path, uint32_t mask), return READ(kHere, kFollow, file, own, mask))
HOOK(ssize_t, getxattr, (Path path, Path name, void* to, size_t size), return READ(kHere, kFollow, own, name, to, size))
HOOK(ssize_t, lgetxattr, (Path path, Path name, void* to, size_t size), return READ(kHere, 0, own, name, to, size))
HOOK(ssize_t, listxattr, (Path path, char* to, size_t size), return READ(kHere, kFollow, own, to, size))
HOOK(ssize_t, llistxattr, (Path path, char* to, size_t size), return READ(kHere, 0, own, to, size))

HOOK(ssize_t, readlink, (Path path, char* to, size_t size), return ReadLink(kHere, path, to, size))
HOOK(ssize_t, __readlink_chk, (Path path, char* to, size_t size, size_t), return ReadLink(kHere, path, to, size))
HOOK(ssize_t, readlinkat, (int folder, Path path, char* to, size_t size), return ReadLink(folder, path, to, size))
HOOK(char*, getcwd, (char* to, size_t size), return Unveiled(real(to, size)))
HOOK(char*, __getcwd_chk, (char* to, size_t size, size_t room), return Unveiled(real(to, size, room)))
HOOK(char*, get_current_dir_name, (), return Unveiled(real()))

// Shared memory is a file in /dev/shm, which a real job may be using.
#define IN_SHM Name("/dev/shm/").Add(name).c_str()
HOOK(int, shm_open, (Path name, int flags, mode_t mode), return Open(kHere, IN_SHM, flags | O_NOFOLLOW | O_CLOEXEC, mode))
HOOK(int, shm_unlink, (Path name), return unlink(IN_SHM))

// The last argument stands in for the real call wherever there is a layer.
#define REPLACE(result, name, parameters, arguments, ...) HOOK(result, name, parameters, return SharedState() ? __VA_ARGS__ : real arguments)
REPLACE(char*, realpath, (Path path, char* to), (path, to), RealPath(path, to))
REPLACE(char*, __realpath_chk, (Path path, char* to, size_t room), (path, to, room), RealPath(path, to))
REPLACE(char*, canonicalize_file_name, (Path path), (path), RealPath(path, nullptr))
REPLACE(int, mkdir, (Path path, mode_t mode), (path, mode), MakeFolder(kHere, path, mode))
REPLACE(int, mkdirat, (int folder, Path path, mode_t mode), (folder, path, mode), MakeFolder(folder, path, mode))
REPLACE(int, symlink, (Path target, Path path), (target, path), MakeSymbolicLink(target, kHere, path))
REPLACE(int, symlinkat, (Path target, int folder, Path path), (target, folder, path), MakeSymbolicLink(target, folder, path))
REPLACE(int, link, (Path from, Path to), (from, to), Link(kHere, from, kHere, to, 0))
REPLACE(int, linkat, (int a, Path from, int b, Path to, int flags), (a, from, b, to, flags), Link(a, from, b, to, flags))
REPLACE(int, unlink, (Path path), (path), Remove(kHere, path, 0))
REPLACE(int, unlinkat, (int folder, Path path, int flags), (folder, path, flags), Remove(folder, path, flags))
REPLACE(int, rmdir, (Path path), (path), Remove(kHere, path, AT_REMOVEDIR))
REPLACE(int, remove, (Path path), (path), RemoveEither(path))
REPLACE(int, rename, (Path from, Path to), (from, to), Rename(kHere, from, kHere, to, 0))
REPLACE(int, renameat, (int a, Path from, int b, Path to), (a, from, b, to), Rename(a, from, b, to, 0))
REPLACE(int, renameat2, (int a, Path from, int b, Path to, unsigned flags), (a, from, b, to, flags), Rename(a, from, b, to, flags))
REPLACE(int, truncate, (Path path, off_t size), (path, size), Truncate(path, size))
REPLACE(int, truncate64, (Path path, off_t size), (path, size), Truncate(path, size))

// A descriptor that can only read is enough to change a file's mode, owner, times or attributes.
REPLACE(int, chmod, (Path path, mode_t mode), (path, mode), ChangeMode(kHere, path, mode, 0))
REPLACE(int, lchmod, (Path path, mode_t mode), (path, mode), ChangeMode(kHere, path, mode, kNoFollow))
REPLACE(int, fchmod, (int file, mode_t mode), (file, mode), ChangeMode(file, "", mode, 0))
REPLACE(int, fchmodat, (int folder, Path path, mode_t mode, int flags), (folder, path, mode, flags), ChangeMode(folder, path, mode, flags))
REPLACE(int, chown, (Path path, uid_t u, gid_t g), (path, u, g), SetOwner(kHere, path, u, g, 0))
REPLACE(int, lchown, (Path path, uid_t u, gid_t g), (path, u, g), SetOwner(kHere, path, u, g, kNoFollow))
REPLACE(int, fchown, (int file, uid_t u, gid_t g), (file, u, g), SetOwner(file, "", u, g, 0))
REPLACE(int, fchownat, (int folder, Path path, uid_t u, gid_t g, int flags), (folder, path, u, g, flags), SetOwner(folder, path, u, g, flags))
REPLACE(int, utime, (Path path, const utimbuf* times), (path, times), SetTimes(path, times))
REPLACE(int, utimes, (Path path, const timeval* times), (path, times), SetTimes(kHere, path, times, 0))
REPLACE(int, lutimes, (Path path, const timeval* times), (path, times), SetTimes(kHere, path, times, kNoFollow))
REPLACE(int, futimes, (int file, const timeval* times), (file, times), SetTimes(file, "", times, 0))
REPLACE(int, futimesat, (int folder, Path path, const timeval* times), (folder, path, times), SetTimes(folder, path, times, 0))
REPLACE(int, futimens, (int file, const timespec* times), (file, times), SetTimes(file, "", times, 0))
REPLACE(int, utimensat, (int folder, Path path, const timespec* times, int flags), (folder, path, times, flags), SetTimes(folder, path, times, flags))
#define ALTER(folder, path, how, call, ...) Altering(folder, path, how, [&](Path own) { return syscall(SYS_##call, own, __VA_ARGS__); })
REPLACE(int, setxattr, (Path path, Path name, const void* v, size_t n, int f), (path, name, v, n, f), ALTER(kHere, path, kFollow, setxattr, name, v, n, f))
REPLACE(int, lsetxattr, (Path path, Path name, const void* v, size_t n, int f), (path, name, v, n, f), ALTER(kHere, path, 0, lsetxattr, name, v, n, f))
REPLACE(int, fsetxattr, (int file, Path name, const void* v, size_t n, int f), (file, name, v, n, f), ALTER(file, "", kFollow, setxattr, name, v, n, f))
REPLACE(int, removexattr, (Path path, Path name), (path, name), ALTER(kHere, path, kFollow, removexattr, name))
REPLACE(int, lremovexattr, (Path path, Path name), (path, name), ALTER(kHere, path, 0, lremovexattr, name))
REPLACE(int, fremovexattr, (int file, Path name), (file, name), ALTER(file, "", kFollow, removexattr, name))

#define MAKE(folder, ...) Making(folder, path, [&](Path own) { return real(__VA_ARGS__); })
HOOK(int, mkfifo, (Path path, mode_t mode), return MAKE(kHere, own, mode))
HOOK(int, mkfifoat, (int folder, Path path, mode_t mode), return MAKE(folder, folder, own, mode))
HOOK(int, mknod, (Path path, mode_t mode, dev_t device), return MAKE(kHere, own, mode, device))
HOOK(int, mknodat, (int folder, Path path, mode_t mode, dev_t device), return MAKE(folder, folder, own, mode, device))
// clang-format on

}  // namespace gpuwatch::layer
