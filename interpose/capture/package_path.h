// The one rule for which library a file belongs to. The folders above a package have names that
// its user chose, such as that of an environment, so they say nothing.
#pragma once

#include <unistd.h>

#include "interpose/capture/whose_file.h"

namespace gpuwatch {

// The end of a path, from its top package on, as in "torch/nn/init.py" or "copy.py". It is empty
// for a file that is in no package, such as a script.
inline std::string_view PathInPackage(std::string_view path) {
  if (path.starts_with('<')) return path;
  if (const auto installed = Installed(path); !installed.empty()) return installed;
  for (const std::string_view standard : {"/lib/python3", "/lib64/python3"}) {
    if (const size_t at = path.rfind(standard); at != std::string_view::npos) {
      const std::string_view version = From(path, at + standard.size());
      return From(version, version.find('/') + 1);
    }
  }
  // A package may be installed from its checkout, as by `pip install -e`.
  for (size_t start = 1, end = 0; (end = path.find('/', start)) < path.size(); start = end + 1) {
    const auto marker = Text<4096>().Add("%.*s/__init__.py", static_cast<int>(end), path.data());
    if (access(marker.c_str(), F_OK) == 0) return From(path, start);
  }
  return {};
}

}  // namespace gpuwatch
