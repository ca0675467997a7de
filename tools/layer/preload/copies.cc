#include "tools/layer/preload/copies.h"

#include <linux/fs.h>
#include <sys/statfs.h>

#include <algorithm>

#include "tools/layer/preload/databases.h"

namespace gpuwatch::layer {
namespace {

constinit std::atomic<int> highest_descriptor = 15;

bool HasRoomToNumber() { return SharedState()->copy_count < std::ssize(SharedState()->copies); }

// As without the layer, what this process has open shows the writes that follow.
void MoveDescriptors(const struct stat& real, const char* copy) {
  for (int file = 0; file <= highest_descriptor; ++file) {
    struct stat status;
    if (syscall(SYS_fstat, file, &status) != 0 || status.st_ino != real.st_ino ||
        status.st_dev != real.st_dev ||
        (syscall(SYS_fcntl, file, F_GETFL) & (O_ACCMODE | O_PATH)) != O_RDONLY) {
      continue;
    }
    Repoint(file, copy, O_RDONLY);
  }
}

// Gives the copy's number, or -1.
int MakeNumberedCopy(const char* source, const struct stat& real, bool with_contents) {
  if (const int number = NumberOf(real); number >= 0) return number;
  if (!HasRoomToNumber()) return Fail(EMFILE);
  const int number = SharedState()->copy_count;
  const Name copy = WorkFile(number);
  struct stat own;
  if (!CopyFile(source, copy.c_str(), real, with_contents) || !Lstat(copy, own)) return -1;
  SharedState()->copies[number] = {real.st_dev,  real.st_ino, real.st_nlink,
                                   real.st_mtim, own.st_dev,  own.st_ino};
  return SharedState()->copy_count++;
}

// Makes `work` a copy of a file that isn't a folder.
bool Duplicate(Node& node, const Name& work, bool with_contents) {
  const struct stat& real = node.status;
  if (S_ISLNK(real.st_mode)) {
    Name target;
    return target.ReadLink(node.real.c_str()) &&
           Checked(syscall(SYS_symlink, target.c_str(), work.c_str())) == 0;
  }
  if (!S_ISREG(real.st_mode)) return errno = EPERM, false;
  if (with_contents && !node.numbered && IsDatabase(node.real)) return CopyDatabase(node, work);
  if (!node.numbered && HasRoomToNumber() && real.st_nlink > 1) {
    const int number = MakeNumberedCopy(node.real.c_str(), real, with_contents);
    if (number < 0) return false;
    node.real = WorkFile(number);
    node.numbered = true;
  }
  return node.numbered ? Checked(syscall(SYS_link, node.real.c_str(), work.c_str())) == 0
                       : CopyFile(node.real.c_str(), work.c_str(), real, with_contents);
}

bool MakeStandIn(std::string_view own) {
  const Name path(own);
  if (struct stat there; Lstat(path, there)) return true;
  const SameFolderTimes same(own);
  return Checked(syscall(SYS_mkdir, path.c_str(), kStandIn)) == 0 &&
         syscall(SYS_utimensat, AT_FDCWD, path.c_str(), kStandInTimes, 0) == 0;
}

}  // namespace

bool IsTooLargeToCopy(const struct stat& status) {
  constexpr int64_t kNeverTooLarge = int64_t{64} << 20;
  constexpr int64_t kMostCopied = int64_t{8} << 30;
  const int64_t bytes = status.st_blocks * S_BLKSIZE;
  if (bytes <= kNeverTooLarge) return false;
  struct statfs disk = {};
  syscall(SYS_statfs, FilesFolder().data(), &disk);
  return bytes > std::min(kMostCopied, static_cast<int64_t>(disk.f_bavail) * disk.f_bsize / 2);
}

int CopyInOpenFile(int file) {
  struct stat real;
  if (syscall(SYS_fstat, file, &real) != 0) return -1;
  const int number = MakeNumberedCopy(LinkTo(file).c_str(), real, /*with_contents=*/true);
  NoteDescriptor(file);
  if (number >= 0) MoveDescriptors(real, WorkFile(number).c_str());
  return number;
}

bool Repoint(int file, const char* path, int flags) {
  const Descriptor moved(path, flags);
  syscall(SYS_lseek, *moved, syscall(SYS_lseek, file, 0, SEEK_CUR), SEEK_SET);
  return syscall(SYS_dup3, *moved, file, syscall(SYS_fcntl, file, F_GETFD) != 0 ? O_CLOEXEC : 0) >=
         0;
}

SameFolderTimes::SameFolderTimes(std::string_view own)
    : folder_(Name(UpTo(own, own.rfind('/'))).c_str(), O_RDONLY) {
  syscall(SYS_fstat, *folder_, &before_);
}

SameFolderTimes::~SameFolderTimes() {
  const int error = errno;
  const timespec times[] = {before_.st_atim, before_.st_mtim};
  syscall(SYS_utimensat, *folder_, nullptr, times, 0);
  errno = error;
}

void NoteDescriptor(int file) {
  if (file > highest_descriptor) highest_descriptor = file;
}

bool MakeFolders(const Node& node) {
  if (node.folder_in_layer) return true;
  ++SharedState()->generation;
  const std::string_view path = node.own.view();
  for (size_t end = FilesFolder().size(); (end = path.find('/', end + 1)) < path.size();) {
    if (!MakeStandIn(UpTo(path, end))) return false;
  }
  return ++SharedState()->generation, true;
}

bool CopyIn(Node& node, bool with_contents) {
  if (node.in_layer) return true;
  if (!MakeFolders(node)) return false;
  if (node.is_folder()) {
    node.in_layer = MakeStandIn(node.own.view());
    return ++SharedState()->generation, node.in_layer;
  }
  const SameFolderTimes same(node.own.view());
  // Readers take no lock, so a copy gets its name only when it is whole. An empty one is at once.
  const bool at_once = !with_contents && !node.marked;
  const Name work = at_once ? node.own : WorkFile(-1);
  if (!at_once) syscall(SYS_unlink, work.c_str());
  node.in_layer = Duplicate(node, work, with_contents) &&
                  (at_once || Checked(syscall(SYS_rename, work.c_str(), node.own.c_str())) == 0);
  if (node.in_layer && S_ISREG(node.status.st_mode)) MoveDescriptors(node.status, node.own.c_str());
  node.marked = node.marked && !node.in_layer;
  return node.in_layer;
}

bool CopyFile(const char* from, const char* to, const struct stat& status, bool with_contents) {
  const Descriptor copy(to, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  if (Checked(*copy) < 0) return false;
  if (with_contents) {
    const Descriptor source(from, O_RDONLY);
    if (!source) return false;
    const bool cloned = syscall(SYS_ioctl, *copy, FICLONE, *source) == 0;
    for (off_t at = 0; !cloned && (at = syscall(SYS_lseek, *source, at, SEEK_DATA)) >= 0;) {
      const off_t end = syscall(SYS_lseek, *source, at, SEEK_HOLE);
      syscall(SYS_lseek, *copy, at, SEEK_SET);
      if (Checked(syscall(SYS_sendfile, *copy, *source, &at, end - at)) < 0) {
        const int error = errno;
        syscall(SYS_ftruncate, *copy, 0);
        return errno = error, false;
      }
    }
    if (!cloned && errno != ENXIO) return false;
    if (syscall(SYS_ftruncate, *copy, syscall(SYS_lseek, *source, 0, SEEK_END)) != 0) return false;
    const timespec times[] = {status.st_atim, status.st_mtim};
    syscall(SYS_utimensat, *copy, nullptr, times, 0);
  }
  return syscall(SYS_fchmod, *copy, status.st_mode & 07777) == 0;
}

}  // namespace gpuwatch::layer
