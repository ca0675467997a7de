// A ledger retold as PyTorch's allocator would tell it, with every block inside a segment.
#pragma once

#include <map>
#include <vector>

#include "report/model/memory.h"

namespace gpuwatch {

struct Allocator {
  struct Block {
    Bytes bytes = 0;
    const Stack* stack = &kNoStack;
  };
  struct Segment {
    Block whole;
    bool pooled = false;               // else it was made up around one block
    std::map<uint64_t, Block> blocks;  // those in use, by address
  };
  struct Action {
    const char* name;
    uint64_t address;
    Block block;
    Millis time;
  };

  std::map<uint64_t, Segment> segments;  // by address
  std::vector<Action> trace;             // oldest first, ending in the state of `segments`
};

// The state at `shown`, from the blocks and recent changes of `history`, which may be later. Where
// those don't reach, a site's bytes are one block at a made-up address, so that the totals hold.
Allocator Retell(const Memory& shown, const Memory& history);

}  // namespace gpuwatch
