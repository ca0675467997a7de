// What a program was doing, as far as the names of its frames tell.
#pragma once

#include "report/model/stack.h"

namespace gpuwatch {

enum class Phase {
  kOther,
  kCheckpointLoad,
  kWeights,  // building, loading or moving a model
  kForward,
  kBackward,
  kOptimizer,
};
Phase PhaseOf(const Stack& stack);

enum class Framework { kNative, kPython, kPyTorch, kTrainer, kLightning };
Framework FrameworkOf(const Stack& stack);

// Under an evaluation or prediction loop.
bool IsEvaluating(const Stack& stack);
// Under a loop that generates tokens.
bool IsGenerating(const Stack& stack);
// A batch on its way to the GPU, or made there.
bool IsInput(const Stack& stack);

}  // namespace gpuwatch
