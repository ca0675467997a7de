// The advice that depends on the program. A cause whose advice is always the same keeps its own.
#pragma once

#include "report/advice/offers.h"
#include "report/libraries/names.h"

namespace gpuwatch {

// A change that frees less than this share of the memory isn't worth a trial.
inline constexpr double kWorthTrying = 0.03;

// step.cc

struct StepSize {
  Bytes batch = 0;  // what the step needs at least, of the memory that grows with the batch
  Bytes room = 0;   // what is left for that
  bool unusual = false;
};
AdviceList AdviseOnStep(const Facts& facts, const StepSize& size);
// Whether gradient checkpointing is in use.
bool Recomputes(const Facts& facts);
// Whether the model has gradient checkpointing switched on, in a mode where it does nothing.
bool CheckpointingIsIdle(const Facts& facts);

// batches.cc

// The ways to give the model less at once.
AdviceList SmallerBatches(const Facts& facts, const StepSize& size);

// sizes.cc

// Smaller values for the settings that are sizes of the peak's tensors.
AdviceList SmallerSizes(const Facts& facts);
// The value of a setting that is a whole number, or else 0.
int64_t NumberOf(const Setting& setting);
// The largest size up to `most` that goes evenly into `batch`, so that an update can keep its size.
int64_t EvenPart(int64_t batch, int64_t most);

// switches.cc

// The program's own switches that speak of memory, or that guard the line where it ran out.
AdviceList Switches(const Facts& facts);
inline const std::string kAmongSettings = "among this program's own settings";
// For a report: the switches that guard the line that failed, and have been left as they were.
AdviceList Guards(const Facts& facts);
// For a report: the setting of this kind that the census found, with this value if one is given.
std::optional<Setting> OwnSetting(const Facts& facts, Knob knob, int64_t value = 0);
// For a report: the same advice as a setting of the program's own, if the census found one.
Advice OrOwnSetting(const Facts& facts, Knob knob, Advice advice);
// Makes advice that sets keywords use the program's own settings, if it has one for each.
void UseOwnSettings(const std::vector<Setting>& settings, Advice& advice);
// Where none of the program's own switches could close the gap alone, those that could together.
AdviceList SettingsTogether(const AdviceList& changes, Bytes gap);

// saved.cc

// What a forward pass has saved for the backward pass, by each of the user's lines on the way.
struct Saved {
  const Frame* line = nullptr;
  Bytes bytes = 0;
  int64_t turns = INT64_MAX;  // roughly how often the line has run
  std::string callee;         // the function of the user's that it calls, or empty
};
std::vector<Saved> SavedByLine(const Facts& facts);
// For the models whose graphs or gradients nothing uses.
AdviceList SavingNothing(const Facts& facts);
AdviceList Checkpointing(const Facts& facts);
// Before transformers 5 the default needs an input with a gradient, which LoRA doesn't give it.
inline constexpr char kNotReentrant[] = "{\"use_reentrant\": False}";
inline constexpr char kCheckpointingCost[] = "Training is usually about a third slower.";

// idle.cc

// Keeps idle models, data that is used in slices, and saved activations in host memory.
AdviceList OnHost(const Facts& facts);
// Moves a variable to the host for the statement that is running in its function.
Patch Parking(const Facts& facts, const std::string& scope, const std::string& name, bool is_model);

// pieces.cc

// Evaluates the expression that ran out of memory for a few rows at a time.
AdviceList InPieces(const Facts& facts);
// The same for the model's call alone, whose input a report knows without a trial.
Advice CallInPieces(const Facts& facts, const std::vector<int64_t>& input, int64_t parts);
AdviceList Compiling(const Facts& facts);

// precision.cc

Advice MixedPrecision(const Facts& facts, const StepSize& size);
// Where the model's weights have 32 bits.
Advice InHalfPrecision(const Facts& facts, const std::string& what);
// Where a call has cast them up from 16.
Advice WithoutUpcast(const Facts& facts);

// request.cc

enum class RequestKind {
  kOther,
  kAttentionScores,
  kLogits,
  kEveryPair,
  kFourierWorkspace,
  kData,
  kBuffer
};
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
// With no policy, FSDP gathers the whole model at once.
Advice ShardingByLayer(const Facts& facts);

// optimizer.cc

// `temporaries` is 0 unless the error came while the optimizer made them.
AdviceList AdviseOnOptimizer(const Facts& facts, Bytes weights, Bytes temporaries);

// An optimizer of 8 bits works in place, so the temporaries go too.
inline Bytes FreedByEightBits(const Hindsight& run) {
  return run.Part(Role::kOptimizerState) / 4 * 3 + run.Part(Role::kOptimizerTemporaries);
}

// keeping.cc

AdviceList AdviseOnPile(const Facts& facts, const Pile& pile);
// For the graphs that backward(create_graph=True) leaves on gradients.
AdviceList WithoutGradientsGraph(const Facts& facts);

// letting_go.cc

// Deletes every variable that keeps these owners, where they are all of one function.
Advice LetGo(const Facts& facts, const std::vector<const census::Owner*>& owners, bool collect);
// Lets go of each large variable or attribute that is never read again.
AdviceList Releasing(const Facts& facts);
// Runs Python's collector in each loop that is running, the outermost first.
AdviceList Collecting(const Facts& facts);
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
