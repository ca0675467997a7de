#include "tools/layer/confine.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstddef>

#include "tools/layer/descriptor.h"
#include "tools/layer/shared.h"

namespace gpuwatch::layer {
namespace {

namespace fs = std::filesystem;

// The wheel's headers are older than Landlock.
constexpr int kCreateRuleset = 444;
constexpr int kAddRule = 445;
constexpr int kRestrictSelf = 446;
constexpr uint64_t kWriteFile = 1 << 1;
constexpr uint64_t kChangeFolders = 0x3ff << 4;  // remove, make each kind of file, and move
constexpr uint64_t kTruncate = 1 << 14;

// Only root may be restricted while it can still gain rights, as by sudo.
template <typename Call>
void Restrict(Call call) {
  if (call() != 0 && (errno == EPERM || errno == EACCES)) {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    call();
  }
}

// This stops static programs and bare system calls. Landlock's first version would also refuse
// every move between two folders. Any version refuses mounts, which `--write /` therefore allows.
void RefuseOtherWrites(const std::vector<fs::path>& writable) {
  const long version = syscall(kCreateRuleset, nullptr, 0, 1);
  if (version < 2 || std::ranges::count(writable, "/") > 0) return;
  const uint64_t on_files = kWriteFile | (version >= 3 ? kTruncate : 0);
  const uint64_t all = on_files | kChangeFolders;
  const Descriptor rules(syscall(kCreateRuleset, &all, sizeof(all), 0));
  const auto allow = [&](const fs::path& path, uint64_t rights) {
    const Descriptor place(path.c_str(), O_PATH);
    const struct [[gnu::packed]] {
      uint64_t rights;
      int32_t place;
    } rule = {rights, *place};
    syscall(kAddRule, *rules, 1, &rule, 0);
  };
  std::error_code error;
  // A rule for a folder covers all that is below it, so a file has one of its own.
  for (const fs::path& path : writable) allow(path, fs::is_directory(path, error) ? all : on_files);
  // People keep data in /dev/shm, and a link or a disk in /dev may lead to more.
  for (const auto& entry : fs::directory_iterator("/dev", error)) {
    if (entry.path() != "/dev/shm" && !entry.is_symlink(error) && !entry.is_block_file(error)) {
      allow(entry.path(), entry.path() == "/dev/mqueue" ? all : on_files);
    }
  }
  allow("/proc", on_files);
  // The shell opened these for the command, which may open them again as /dev/stdout.
  for (const auto& entry : fs::directory_iterator("/proc/self/fd", error)) {
    if ((fcntl(std::stoi(entry.path().filename()), F_GETFL) & O_ACCMODE) != O_RDONLY) {
      allow(entry.path(), on_files);
    }
  }
  Restrict([&] { return syscall(kRestrictSelf, *rules, 0); });
}

// preload/bare_calls.cc serves these. libc makes none of them by itself, so none comes while it has
// signals blocked. Programs at fixed low addresses are left to Landlock: they are mostly static.
void SignalBareChanges() {
  const auto load = [](uint32_t at) -> sock_filter {
    return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, at);
  };
  const auto skip = [](uint32_t value, uint8_t if_equal, uint8_t if_not) -> sock_filter {
    return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not);
  };
  sock_filter program[] = {load(offsetof(seccomp_data, arch)),
                           skip(AUDIT_ARCH_X86_64, 0, 13),
                           load(offsetof(seccomp_data, nr)),
                           skip(SYS_renameat, 6, 0),
                           skip(SYS_renameat2, 5, 0),
                           skip(SYS_linkat, 4, 0),
                           skip(SYS_unlinkat, 3, 0),
                           skip(SYS_mkdirat, 2, 0),
                           skip(SYS_symlinkat, 1, 0),
                           skip(SYS_fchmodat, 0, 5),
                           load(offsetof(seccomp_data, instruction_pointer) + sizeof(uint32_t)),
                           skip(0, 3, 0),
                           load(offsetof(seccomp_data, args[5])),
                           skip(kOwnCall, 1, 0),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP | (kOwnCall & 0xfff)),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter = {std::size(program), program};
  Restrict([&] { return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter); });
}

}  // namespace

void Confine(const std::vector<fs::path>& writable) {
  RefuseOtherWrites(writable);
  SignalBareChanges();
}

}  // namespace gpuwatch::layer
