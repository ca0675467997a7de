// nftw and ftw, which in libc list folders by calls that we can't see.
#include <dirent.h>
#include <ftw.h>

#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "tools/layer/descriptor.h"
#include "tools/layer/preload/inside.h"

namespace gpuwatch::layer {
namespace {

template <typename Visit>
class Walk {
 public:
  Walk(int flags, Visit visit) : flags_(flags), visit_(visit) {}

  int From(std::string path) {
    while (path.size() > 1 && path.ends_with('/')) path.pop_back();
    const int result = Enter(path, 0);
    if (Has(FTW_CHDIR)) std::ignore = fchdir(*start_);
    return Skips(result, FTW_SKIP_SUBTREE) || Skips(result, FTW_SKIP_SIBLINGS) ? 0 : result;
  }

 private:
  [[nodiscard]] bool Has(int flag) const { return (flags_ & flag) != 0; }
  [[nodiscard]] bool Skips(int result, int what) const {
    return Has(FTW_ACTIONRETVAL) && result == what;
  }

  int Tell(const std::string& path, const struct stat& status, int kind, int level) {
    FTW place = {static_cast<int>(path.rfind('/') + 1), level};
    if (Has(FTW_CHDIR) && fchdir(*start_) == 0 && place.base > 0) {
      std::ignore = chdir(path.substr(0, place.base).c_str());
    }
    return visit_(path.c_str(), &status, kind, &place);
  }

  int Enter(const std::string& path, int level) {  // NOLINT(misc-no-recursion)
    struct stat status = {};
    if (fstatat(*start_, path.c_str(), &status, Has(FTW_PHYS) ? AT_SYMLINK_NOFOLLOW : 0) != 0) {
      const bool dangles = fstatat(*start_, path.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
      return level > 0 || dangles ? Tell(path, status, dangles ? FTW_SLN : FTW_NS, level) : -1;
    }
    if (level == 0) device_ = status.st_dev;
    if (!S_ISDIR(status.st_mode)) {
      return Tell(path, status, S_ISLNK(status.st_mode) ? FTW_SL : FTW_F, level);
    }
    if ((Has(FTW_MOUNT) && status.st_dev != device_) ||
        !entered_.emplace(status.st_dev, status.st_ino).second) {
      return 0;
    }
    DIR* folder = fdopendir(openat(*start_, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder == nullptr) return Tell(path, status, FTW_DNR, level);
    std::vector<std::string> inner;
    const std::string prefix = path == "/" ? path : path + "/";
    while (const dirent* entry = readdir(folder)) {
      const std::string name = entry->d_name;
      if (name != "." && name != "..") inner.push_back(prefix + name);
    }
    closedir(folder);
    if (const int result = Has(FTW_DEPTH) ? 0 : Tell(path, status, FTW_D, level)) return result;
    for (const std::string& one : inner) {
      const int result = Enter(one, level + 1);
      if (Skips(result, FTW_SKIP_SIBLINGS)) break;
      if (result != 0 && !Skips(result, FTW_SKIP_SUBTREE)) return result;
    }
    return Has(FTW_DEPTH) ? Tell(path, status, FTW_DP, level) : 0;
  }

  int flags_;
  Visit visit_;
  Descriptor start_{".", O_PATH};
  dev_t device_ = 0;
  std::set<std::pair<dev_t, ino_t>> entered_;
};

using Visit = int (*)(const char*, const struct stat*, int, FTW*);
using PlainVisit = int (*)(const char*, const struct stat*, int);

int WalkPlainly(const char* path, PlainVisit visit) {
  return Walk(0,
              [&](const char* name, const struct stat* status, int kind, FTW* /*place*/) {
                return visit(name, status, kind == FTW_SLN ? FTW_NS : kind);
              })
      .From(path);
}

}  // namespace

// clang-format off
HOOK_AND_64(int, nftw, (const char* path, Visit visit, int most, int flags), return SharedState() ? Walk(flags, visit).From(path) : real(path, visit, most, flags))
HOOK_AND_64(int, ftw, (const char* path, PlainVisit visit, int most), return SharedState() ? WalkPlainly(path, visit) : real(path, visit, most))
// clang-format on

}  // namespace gpuwatch::layer
