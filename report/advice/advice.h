// The advice that depends on the program. A cause whose advice is always the same keeps its own.
#pragma once

#include "report/advice/offers.h"

namespace gpuwatch {

// step.cc

struct StepSize {
  Bytes batch = 0;  // what the step needs at least, of the memory that grows with the batch
  Bytes room = 0;   // what is left for that
  bool unusual = false;
};
AdviceList AdviseOnStep(const Facts& facts, const StepSize& size);
// Whether the model has gradient checkpointing switched on, in a mode where it does nothing.
bool CheckpointingIsIdle(const Facts& facts);

// batches.cc

// The ways to give the model less at once.
AdviceList SmallerBatches(const Facts& facts, const StepSize& size);

// request.cc

enum class RequestKind { kOther, kAttentionScores, kLogits, kEveryPair, kData, kBuffer };
RequestKind KindOfRequest(const Facts& facts);
// The ways to do without a tensor of the kind that was asked for, apart from attention's.
AdviceList AvoidingRequest(const Facts& facts);
AdviceList AdviseOnRequest(const Facts& facts);

// attention.cc

// The scores that this step has stored or asked for.
struct Scores {
  Bytes bytes = 0;
  const Stack* stack = &kNoStack;
};
// Empty unless they are a large part of the step.
Scores ScoresOf(const Facts& facts);
AdviceList AvoidingScores(const Facts& facts);

// pipelines.cc

// For the pipeline of diffusers that is running, or that is being moved to the GPU.
AdviceList InTiles(const Facts& facts);
AdviceList Offloading(const Facts& facts, const census::Pipeline& pipeline);
// All of its models' weights, wherever they are.
Bytes WeightsOf(const census::Pipeline& pipeline);

// weights.cc

// `weights` is all that they take, as far as that is known.
AdviceList AdviseOnWeights(const Facts& facts, Bytes weights);
AdviceList AdviseOnGradients(const Facts& facts);
// Where the model's weights have 32 bits.
Advice InHalfPrecision(const Facts& facts, const std::string& what);
// Where a call has cast them up from 16.
Advice WithoutUpcast(const Facts& facts);

// optimizer.cc

// `temporaries` is 0 unless the error came while the optimizer made them.
AdviceList AdviseOnOptimizer(const Facts& facts, Bytes weights, Bytes temporaries);

// keeping.cc

AdviceList AdviseOnPile(const Facts& facts, const Pile& pile);
// For the graphs that backward(create_graph=True) leaves on gradients.
Advice UseAutogradGrad();

// letting_go.cc

// Deletes every variable that keeps these owners, where they are all of one function.
Advice LetGo(const Facts& facts, const std::vector<const census::Owner*>& owners, bool collect);
AdviceList AdviseOnIdleModel(const Facts& facts, const census::Owner& owner, int64_t count);

// evaluation.cc

// The outputs that Trainer has gathered, split into the first, which is the logits, and the rest.
struct Outputs {
  Bytes logits = 0;
  Bytes others = 0;
  int64_t classes = 0;  // the last dimension of the logits, or 0 if that isn't known
  bool is_tuple = false;
  std::optional<Bytes> in_all;  // once every example has been evaluated
};
Outputs OutputsOf(const Facts& facts, const std::vector<Pile>& piles);
AdviceList AdviseOnOutputs(const Facts& facts, const Outputs& outputs);

}  // namespace gpuwatch
