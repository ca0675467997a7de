// `--spill`: a layer between the hooks and the driver that backs what doesn't fit on a card with
// host memory. The recorder sees such an allocation as any other. docs/spill.md describes it.
#pragma once

#include <cstdint>

#include "interpose/capture/layout.h"

namespace gpuwatch::spill {

// Set before the driver is loaded.
inline constinit bool enabled = false;

// What to call in place of the driver's function `real`, which is `real` itself if spilling has no
// interest in it. `name` is a symbol, or a name as cuGetProcAddress takes it.
void* Substitute(const char* name, void* real);
bool IsSubstitute(const void* function);

struct Tensor {
  uint64_t address;
  Bytes bytes;
  uint32_t site;
  Bytes allocated;  // all of PyTorch's tensors on that GPU, with this one
};
// PyTorch has made a tensor, or has given up on one. Pages may move during the first.
void OnTensor(Ordinal ordinal, const Tensor& tensor);
void OnTensorFailure();

// Says once that this library's memory can't spill.
void NoteUnserved(capture::Client client);
void OnContextEnd(Ordinal ordinal, uint32_t context);
// For a forked child, which can use none of its parent's GPU memory.
void ForgetAll();

}  // namespace gpuwatch::spill
