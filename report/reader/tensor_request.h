#pragma once

#include <string>

#include "report/model/process.h"

namespace gpuwatch {

// Reads the text of capture::Failure::tensor. Its words are the operation, the dtype by name or by
// PyTorch's number, and the sizes. For a function of JAX's, words such as "results=1024" follow.
// With `may_be_part`, the driver was asked for only a piece of the tensor.
void ReadTensorRequest(const std::string& text, Failure& failure, bool may_be_part = false);

}  // namespace gpuwatch
