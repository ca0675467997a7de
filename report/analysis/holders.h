// Sites, grouped as a person thinks of them: by the user's line, then by what the memory is.
#pragma once

#include <string>
#include <vector>

#include "report/model/memory.h"

namespace gpuwatch {

struct Holder {
  std::string label;
  Layer layer = Layer::kTensor;
  Holding live{};
};

struct HoldingLine {
  const Stack* stack = nullptr;  // of its largest site
  Bytes bytes = 0;
  std::vector<Holder> holders;  // largest first
};

// Largest first.
std::vector<HoldingLine> HoldersOf(const Memory& memory);

// The label of the holder that a site belongs to.
std::string LabelOf(const Site& site);

}  // namespace gpuwatch
