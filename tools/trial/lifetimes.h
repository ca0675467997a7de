// Tells from a trial's reads which blocks were in use, idle or dead at one moment.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "report/model/memory.h"

namespace gpuwatch::trial {

// As tools/simgpu/values/lifetimes.h has it. Time is counted in operators, and 0 is never.
struct BlockReads {
  uint64_t address = 0;
  Bytes bytes = 0;
  int64_t made = 0;
  int64_t before = 0;
  size_t line = 0;  // of that read: an index into ProcessReads::lines, counted from 1
  int64_t after = 0;
};

struct ProcessReads {
  int pid = 0;
  int64_t time = 0;  // of the moment
  int64_t end = 0;
  Bytes peak_bytes = 0;
  std::vector<BlockReads> blocks;
  std::vector<std::tuple<std::string, int, std::string>> lines;  // file, line and function
};

struct BlockLife {
  const BlockReads* reads;
  Lifetime::State state;
  // It was last read long before the moment. A model that was read just now is not worth calling
  // dead, though the run may end without reading it again.
  bool long_unread;
};

// By address.
std::map<uint64_t, BlockLife> LivesOf(const ProcessReads& reads);

}  // namespace gpuwatch::trial
