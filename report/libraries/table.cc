#include "report/libraries/table.h"

#include <fnmatch.h>

#include <string>

#include "interpose/capture/package_path.h"

namespace gpuwatch {
namespace {

using enum Tag;

struct FrameRow {
  Tag tag;
  // Both may have wildcards, as in a shell.
  const char* path;  // how the file's PathInPackage begins, or the name of a native frame's module
  const char* function = "*";
};

// clang-format off
constexpr FrameRow kFrames[] = {
    {kPyTorch, "torch/"}, {kPyTorch, "libc10"}, {kPyTorch, "libtorch"},
    {kTransformers, "transformers/"},
    {kDiffusers, "diffusers/"},
    {kTrainer, "transformers/trainer"},
    {kLightning, "lightning/pytorch/"}, {kLightning, "pytorch_lightning/"},
    {kNotebook, "IPython/"},
    {kTensorFlow, "tensorflow/"}, {kTensorFlow, "libtensorflow_"},
    {kKeras, "keras/"}, {kKeras, "tensorflow/python/keras/"},
    {kJax, "jax/"}, {kJax, "jaxlib/"}, {kJax, "xla_cuda_plugin"},
    {kVllm, "vllm/"},
    {kSglang, "sglang/"},
    {kOnnxRuntime, "onnxruntime/"}, {kOnnxRuntime, "libonnxruntime"},
    {kLlamaCpp, "libllama."},
    {kNccl, "libnccl"}, {kCublas, "libcublas"}, {kCudnn, "libcudnn"},
    {kCusolver, "libcusolver"}, {kCufft, "libcufft"}, {kCusparse, "libcusparse"},
    {kCuPy, "cupy"},
    {kNumba, "numba"},

    {kConstructor, "", "__init__"},  // Python itself gives this name its meaning
    {kMakesWeights, "torch/nn/modules/module.py", "_apply"},
    {kMakesWeights, "torch/nn/", "__init__"},
    {kMakesWeights, "transformers/models/", "__init__"},
    {kMakesWeights, "transformers/pytorch_utils.py", "__init__"},
    {kMakesWeights, "transformers/core_model_loading.py"},
    {kMakesWeights, "transformers/modeling_utils.py", "_load_pretrained_model"},
    {kMakesWeights, "torchvision/models/", "__init__"},
    {kMakesWeights, "timm/models/", "__init__"},
    {kMakesWeights, "diffusers/models/", "__init__"},
    {kMakesWeights, "keras/src/layers/layer.py", "add_weight"},
    {kMakesWeights, "onnxruntime/", "_create_inference_session"},
    {kMakesWeights, "libllama.", "llama_model_load*"},
    {kMakesWeights, "vllm/model_executor/model_loader/"},
    {kPretrained, "transformers/", "from_pretrained"},
    {kPretrained, "diffusers/", "from_pretrained"},
    {kPretrained, "peft/", "from_pretrained"},
    {kFromConfig, "transformers/", "*from_config"},
    {kCopiesWeights, "torch/nn/parameter.py", "__deepcopy__"},
    {kDeepCopies, "copy.py", "deepcopy"},
    {kUpcasts, "peft/", "prepare_model_for_kbit_training"},
    {kUpcasts, "torch/nn/modules/module.py", "float"},
    {kMapsLocation, "torch/serialization.py", "restore_location"},
    {kSaves, "torch/serialization.py", "save"}, {kSaves, "*/", "save_pretrained"},
    {kSaves, "torch/", "state_dict"},
    {kLoadsCheckpoint, "torch/serialization.py"}, {kLoadsCheckpoint, "safetensors/"},
    {kSafetensors, "safetensors/"},

    {kModuleCall, "torch/nn/modules/module.py", "_call_impl"},
    {kModuleCall, "tensorflow/python/eager/polymorphic_function/atomic_function.py"},
    {kModuleCall, "keras/src/layers/layer.py", "__call__"},
    {kModuleCall, "onnxruntime/capi/", "run*"},
    {kCompiledCall, "torch/_dynamo/eval_frame.py"},
    {kCompiledWithGraph, "torch/_functorch/_aot_autograd/", "forward"},
    {kWeightedLayer, "torch/nn/modules/linear.py"}, {kWeightedLayer, "torch/nn/modules/conv.py"},
    {kPartOfLayer, "transformers/activations.py"}, {kPartOfLayer, "transformers/pytorch_utils.py"},
    {kPartOfLayer, "peft/"}, {kPartOfLayer, "bitsandbytes/nn/"}, {kPartOfLayer, "accelerate/"},
    {kLoss, "torch/nn/functional.py", "cross_entropy"}, {kLoss, "transformers/loss/"},
    {kBackward, "torch/autograd/__init__.py"},
    {kBackward, "tensorflow/python/eager/backprop.py", "gradient"},
    {kRecomputes, "torch/utils/checkpoint.py"},
    {kMovesBatch, "transformers/trainer.py", "_prepare_input"},
    {kMovesBatch, "accelerate/", "send_to_device"},
    {kMovesBatch, "*lightning*/", "move_data_to_device"},
    {kEvaluationLoop, "transformers/trainer", "evaluation_loop"},
    {kEvaluationLoop, "transformers/trainer", "prediction_loop"},
    {kEvaluationLoop, "*lightning*/loops/evaluation_loop.py"}, {kEvaluationLoop, "*lightning*/loops/prediction_loop.py"},
    {kJoinsOutputs, "transformers/trainer_pt_utils.py", "nested_concat"},
    {kKvCache, "transformers/cache_utils.py"},
    {kKvCache, "vllm/", "*allocate_kv_cache*"}, {kKvCache, "vllm/v1/worker/extensible_kv_cache.py", "*commit"},
    {kKvCache, "libllama.", "llama_model::create_memory"},
    {kGenerates, "transformers/generation/", "generate"},
    {kDecodes, "diffusers/models/autoencoders/", "decode"},
    {kEncodes, "diffusers/models/autoencoders/", "encode"},
    {kAttention, "transformers/", "*_attention_forward"},
    {kAttention, "diffusers/models/attention_"},
    {kAttention, "torch/nn/functional.py", "multi_head_attention_forward"},
    {kMultiheadAttention, "torch/nn/functional.py", "multi_head_attention_forward"},
    {kSearchesBatchSize, "accelerate/utils/memory.py"},
    {kSearchesBatchSize, "*lightning*/tuner/batch_size_scaling.py"},

    {kOptimizer, "torch/optim/"}, {kOptimizer, "bitsandbytes/optim/"},
    {kOptimizer, "keras/src/optimizers/", "add_variable"},
    {kOptimizerAlgorithm, "torch/optim/", "step"},
    {kClosure, "*lightning*/", "closure"}, {kClosure, "*lightning*/", "training_step"},
    {kMakesState, "torch/optim/", "_init_group"}, {kMakesState, "torch/optim/sgd.py"},
    {kMakesState, "bitsandbytes/optim/"}, {kMakesState, "transformers/optimization.py"},
    {kAdam, "torch/optim/adam.py"}, {kAdam, "torch/optim/adamw.py"},
    {kOneWeightAtATime, "torch/optim/", "_single_tensor_*"},

    {kParallel, "torch/nn/parallel/"},
    {kDataParallel, "torch/nn/parallel/data_parallel.py", "forward"},
    {kGather, "torch/nn/parallel/data_parallel.py", "gather"},
    {kMakesBuckets, "torch/nn/parallel/distributed.py", "_ddp_init_helper"},
    {kMakesBuckets, "torch/nn/parallel/distributed.py", "_pre_forward"},
    {kGathersShards, "torch/distributed/fsdp/", "*unshard"},
    {kTrainingArguments, "transformers/training_args.py"},
    {kAsksForCuda, "torch/cuda/__init__.py", "is_available"},
    {kSetsDevice, "torch/cuda/__init__.py", "set_device"},
    {kDataLoader, "torch/utils/data/"},
    {kPinsBatch, "torch/utils/data/_utils/pin_memory.py"},
    {kMultiprocessing, "multiprocessing/"}, {kMultiprocessing, "torch/multiprocessing/"},
    {kStartsChild, "subprocess.py"}, {kStartsChild, "multiprocessing/"},
    {kStartsChild, "concurrent/"}, {kStartsChild, "joblib/"}, {kStartsChild, "asyncio/"},
    {kStartsChild, "torch/distributed/"}, {kStartsChild, "torch/multiprocessing/"},
    {kStartsChild, "<frozen os>"}, {kStartsChild, "os.py"},
    {kMakesHandle, "libcu", "*Create*"}, {kMakesHandle, "libnccl", "*Init*"},
};

struct NameRow {
  Tag tag;
  const char* name;
};

constexpr NameRow kClasses[] = {
    {kTransformers, "transformers.modeling_utils.PreTrainedModel"},
    {kBatchNorm, "torch.nn.modules.batchnorm._BatchNorm"},
    {kLossAcrossBatch, "sentence_transformers.*.MultipleNegatives*RankingLoss"},
    {kLossAcrossBatch, "sentence_transformers.*.GISTEmbedLoss"},
    {kDiffusers, "diffusers.models.modeling_utils.ModelMixin"},
    {kAdapter, "peft.*"},
    {kQuantised, "bitsandbytes.nn.*"},
    {kAdam, "torch.optim.*.Adam"}, {kAdam, "torch.optim.*.AdamW"},
    {kFrugalOptimizer, "*.Adafactor"}, {kFrugalOptimizer, "bitsandbytes.*"},
};

constexpr NameRow kOperators[] = {
    {kMove, "to_*"}, {kMove, "_to_copy"},
    {kJoin, "cat"}, {kJoin, "concat*"}, {kJoin, "*stack"},
    {kProduct, "matmul"}, {kProduct, "*bmm"}, {kProduct, "mm"}, {kProduct, "mm_*"},
    {kProduct, "einsum"},
    {kSoftmax, "*softmax*"},
    {kLoss, "cross_entropy_loss"}, {kLoss, "nll_loss*"},
    {kFusedAttention, "scaled_dot_product_attention"},
    {kBroadcasts, "add_*"}, {kBroadcasts, "sub_*"}, {kBroadcasts, "mul_*"}, {kBroadcasts, "div_*"},
    {kBroadcasts, "add"}, {kBroadcasts, "subtract"}, {kBroadcasts, "multiply"},
    {kBroadcasts, "true_divide"}, {kFactory, "broadcast_in_dim"},
    {kBroadcasts, "eq_*"}, {kBroadcasts, "m??imum"}, {kBroadcasts, "cdist"},
    {kBroadcasts, "cosine_similarity"},
    {kFactory, "zeros*"}, {kFactory, "ones*"}, {kFactory, "empty*"}, {kFactory, "full*"},
};

constexpr NameRow kLibraryNames[] = {
    {kTensorFlow, "TensorFlow"}, {kJax, "JAX"}, {kVllm, "vLLM"}, {kSglang, "SGLang"},
    {kNccl, "NCCL"}, {kCublas, "cuBLAS"}, {kCudnn, "cuDNN"}, {kCusolver, "cuSOLVER"},
    {kCufft, "cuFFT"}, {kCusparse, "cuSPARSE"}, {kCuPy, "CuPy"}, {kNumba, "Numba"},
};

constexpr std::pair<const char*, std::string_view> kLayers[] = {
    {"*Attention*", "attention"}, {"*Attn*", "attention"}, {"*SelfOutput", "attention"},
    {"*MLP*", "the MLP"}, {"*Mlp*", "the MLP"}, {"*FeedForward*", "the MLP"},
    {"*Intermediate", "the MLP"}, {"*DenseActDense", "the MLP"},
    {"*Head", "the head"}, {"*HeadModel", "the head"}, {"*For[A-Z]*", "the head"},
};
// clang-format on

bool Matches(const char* pattern, const std::string& name) {
  return fnmatch(pattern, name.c_str(), 0) == 0;
}

template <size_t N>
Tags TagsByName(const NameRow (&rows)[N], const std::string& name) {
  Tags tags;
  for (const NameRow& row : rows) {
    if (Matches(row.name, name)) tags.Add(row.tag);
  }
  return tags;
}

}  // namespace

Tags TagsOf(const Frame& frame) {
  const std::string path(PathInPackage(frame.native ? frame.module : frame.file));
  const std::string module(frame.native ? BaseName(frame.module) : "");
  Tags tags;
  for (const FrameRow& row : kFrames) {
    if (!Matches(row.function, frame.function)) continue;
    const std::string start = std::string(row.path) + "*";
    if (Matches(start.c_str(), path) || Matches(start.c_str(), module)) tags.Add(row.tag);
  }
  return tags;
}

Tags TagsOfClass(std::string_view name) { return TagsByName(kClasses, std::string(name)); }

Tags TagsOfOperator(std::string_view name) { return TagsByName(kOperators, std::string(name)); }

std::string_view LibraryName(Tag tag) {
  const NameRow* row = std::ranges::find(kLibraryNames, tag, &NameRow::tag);
  return row == std::end(kLibraryNames) ? "" : row->name;
}

std::string_view KindOfLayer(std::string_view class_name) {
  for (const auto& [pattern, kind] : kLayers) {
    if (Matches(pattern, std::string(class_name))) return kind;
  }
  return {};
}

}  // namespace gpuwatch
