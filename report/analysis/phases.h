// What a program was doing, as far as the names of its frames tell.
#pragma once

#include <vector>

#include "report/model/memory.h"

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
// By site.
std::vector<Phase> PhasesOf(const Memory& memory);
bool HasRunAModel(const Memory& memory);

enum class Framework { kNative, kPython, kPyTorch, kTrainer, kLightning };
Framework FrameworkOf(const Stack& stack);

// Under an evaluation or prediction loop.
bool IsEvaluating(const Stack& stack);
// After `.eval()`, with no backward pass to come.
bool IsInEvalMode(const Stack& stack);
// The function with which Trainer joins an evaluation's batches.
bool IsTrainerJoin(const Frame& frame);
// Joining tensors into a larger one.
bool IsJoin(const Stack& stack);
// Extending the keys and values that a language model keeps of the tokens so far.
bool IsKvCache(const Stack& stack);
// True only where gradients are plainly off.
bool IsWithoutGradients(const Stack& stack);
// A batch on its way to the GPU, or made there.
bool IsInput(const Stack& stack);
// A state dict being moved to the GPU by hand, a tensor at a time.
bool IsWeightsMove(const Stack& stack);
// Data, not a model, being copied to the GPU by the user's own line.
bool IsDataMove(const Stack& stack);

}  // namespace gpuwatch
