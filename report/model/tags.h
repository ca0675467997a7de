// What a library's frame, class or operator is known to do. report/libraries/table.cc assigns them.
#pragma once

#include <bitset>

namespace gpuwatch {

enum class Tag {
  // Whose code it is.
  kPyTorch,
  kTransformers,
  kDiffusers,
  kTrainer,
  kLightning,
  kNotebook,
  kTensorFlow,
  kKeras,
  kJax,
  kVllm,
  kSglang,
  kOnnxRuntime,
  kLlamaCpp,
  kNccl,
  kCublas,
  kCudnn,
  kCusolver,
  kCufft,
  kCusparse,
  kCuPy,
  kNumba,

  // Building and loading a model.
  kConstructor,
  kMakesWeights,
  kPretrained,
  kFromConfig,
  kCopiesWeights,
  kDeepCopies,
  kUpcasts,  // it casts a whole model to float32
  kLoadsCheckpoint,
  kMapsLocation,  // torch.load was told where to put its tensors
  kSaves,
  kSafetensors,

  // Running it.
  kModuleCall,
  kWeightedLayer,      // a call that uses exactly one matrix of weights
  kCompiledWithGraph,  // a compiled forward pass that a backward pass can follow
  kCompiledCall,       // both before and after a function that torch.compile has rewritten
  kPartOfLayer,        // too small a module to say where in a model its memory is
  kLoss,
  kBackward,
  kRecomputes,
  kMovesBatch,
  kSearchesBatchSize,
  kEvaluationLoop,
  kJoinsOutputs,
  kKvCache,
  kGenerates,
  kDecodes,  // a diffusion model's latents into pixels
  kEncodes,
  kAttention,
  kMultiheadAttention,

  // Updating its weights.
  kOptimizer,
  kOptimizerAlgorithm,  // one of a library's own, as opposed to the wrapper that all of them have
  kClosure,
  kMakesState,
  kAdam,
  kFrugalOptimizer,
  kOneWeightAtATime,

  // Devices, threads and processes.
  kParallel,
  kDataParallel,
  kGather,
  kMakesBuckets,   // DistributedDataParallel's, through which gradients are summed
  kGathersShards,  // of FSDP's weights
  kTrainingArguments,
  kAsksForCuda,
  kSetsDevice,
  kDataLoader,
  kPinsBatch,
  kMultiprocessing,
  kStartsChild,
  kMakesHandle,

  // Classes of module.
  kBatchNorm,
  kQuantised,
  kAdapter,
  kLossAcrossBatch,

  // PyTorch's operators.
  kMove,
  kJoin,
  kProduct,
  kSoftmax,
  kFusedAttention,
  kBroadcasts,
  kFactory,

  kCount,
};

class Tags {
 public:
  void Add(Tag tag) { bits_.set(static_cast<size_t>(tag)); }
  void Add(Tags other) { bits_ |= other.bits_; }
  [[nodiscard]] bool Has(Tag tag) const { return bits_[static_cast<size_t>(tag)]; }

 private:
  std::bitset<static_cast<size_t>(Tag::kCount)> bits_;
};

}  // namespace gpuwatch
