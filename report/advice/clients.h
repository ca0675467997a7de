// The causes give PyTorch's advice. Each of these replaces it with another library's own.
#pragma once

#include "report/advice/offers.h"

namespace gpuwatch {

void AdviseForTensorFlow(const Facts& facts, const Blocks& blocks, Finding& finding);
void AdviseForOnnxRuntime(const Facts& facts, const Blocks& blocks, Finding& finding);
void AdviseForLlamaCpp(const Facts& facts, const Blocks& blocks, Finding& finding);
// For an error inside vLLM, whose calls of PyTorch the user can't change.
void AdviseForVllm(const Facts& facts, Finding& finding);

// A lower share of the card for vLLM. `stack` made its KV cache. The share is between what vLLM
// holds without that cache, and the most that it may hold.
Advice SmallerVllm(const Stack& stack, Bytes without_cache, Bytes most, Bytes card);

}  // namespace gpuwatch
