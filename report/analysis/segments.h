// PyTorch's pool, seen as the segments that it took from the driver.
#pragma once

#include <vector>

#include "report/model/memory.h"

namespace gpuwatch {

struct Segment {
  const capture::Block* block = nullptr;
  std::vector<const capture::Block*> tensors;  // by address
  Bytes idle = 0;
  Bytes largest_hole = 0;
};

// By address. Expandable segments have none, and are left out.
std::vector<Segment> SegmentsOf(const Memory& memory);

// What torch.cuda.empty_cache() would give back.
Bytes ReleasableCache(const Memory& memory);

}  // namespace gpuwatch
