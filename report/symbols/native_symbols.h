#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace gpuwatch {

struct SourcePosition {
  std::string function;
  std::string file;
  int line = 0;
};

// One module's symbols and debug information, from its file on this machine.
class NativeSymbols {
 public:
  // A file that is missing, or was rebuilt since the run, resolves nothing.
  NativeSymbols(const std::string& path, const std::string& build_id);
  ~NativeSymbols();

  // Innermost first: an inlined function comes before the one that it was inlined into.
  std::vector<SourcePosition> Resolve(uint64_t return_address);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gpuwatch
