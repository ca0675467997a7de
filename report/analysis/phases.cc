#include "report/analysis/phases.h"

#include <initializer_list>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

using Words = std::initializer_list<std::string_view>;

bool IsAny(std::string_view word, Words words) { return std::ranges::count(words, word) > 0; }

bool HasWord(const Frame& frame, Words words) {
  if (frame.native) return false;
  for (const auto word : absl::StrSplit(absl::AsciiStrToLower(frame.function), '_')) {
    if (IsAny({word.data(), word.size()}, words)) return true;
  }
  return false;
}

std::optional<Phase> PhaseOf(const Frame& frame) {
  if (frame.Is("/torch/nn/modules/module.py", "_call_impl")) return Phase::kForward;
  if (frame.In("/torch/autograd/__init__.py")) return Phase::kBackward;
  // An optimizer may run the whole step as its closure.
  if (IsAny(frame.function, {"closure", "training_step"})) return Phase::kOther;
  if (frame.In("/torch/optim/") || frame.In("/bitsandbytes/optim/")) return Phase::kOptimizer;
  if (frame.Is("/torch/nn/modules/module.py", "_apply") || frame.function == "from_pretrained" ||
      frame.In("/transformers/core_model_loading.py") ||
      (frame.function == "__init__" && frame.In("/torch/nn/modules/"))) {
    return Phase::kWeights;
  }
  return std::nullopt;
}

}  // namespace

Phase PhaseOf(const Stack& stack) {
  if (stack.thread == capture::Thread::kBackward) return Phase::kBackward;
  for (const Frame* frame : stack.frames) {
    if (const auto phase = PhaseOf(*frame)) return *phase;
  }
  if (stack.In("/torch/serialization.py") || stack.In("/safetensors/")) {
    return Phase::kCheckpointLoad;
  }
  const bool parameter = stack.user && absl::StrContains(SourceLine(*stack.user), "Parameter(");
  return parameter ? Phase::kWeights : Phase::kOther;
}

Framework FrameworkOf(const Stack& stack) {
  if (stack.In("/transformers/trainer")) return Framework::kTrainer;
  if (stack.In("/lightning/pytorch/") || stack.In("/pytorch_lightning/")) {
    return Framework::kLightning;
  }
  if (stack.In("/torch/") || stack.In("/libc10")) return Framework::kPyTorch;
  return stack.Find([](const Frame& frame) { return !frame.native; }) ? Framework::kPython
                                                                      : Framework::kNative;
}

bool IsEvaluating(const Stack& stack) {
  // The innermost frame that says either decides: `train` calls `evaluate`, and the reverse.
  for (const Frame* frame : stack.frames) {
    if (frame->code == Code::kSystem) continue;
    if (HasWord(*frame, {"train", "training", "fit"})) return false;
    if (frame->function == "test" || frame->function == "test_step" ||
        HasWord(*frame, {"eval", "evaluate", "evaluation", "validate", "validation", "valid", "val",
                         "predict", "prediction", "predictions", "infer", "inference"})) {
      return true;
    }
  }
  return false;
}

bool IsGenerating(const Stack& stack) {
  return stack.Find([](const Frame& frame) {
    return frame.In("/transformers/cache_utils.py") || frame.In("/transformers/generation/") ||
           (frame.code == Code::kUser && HasWord(frame, {"generate", "decode"}));
  });
}

bool IsInput(const Stack& stack) {
  if (PhaseOf(stack) != Phase::kOther) return false;
  const bool by_library = stack.Find([](const Frame& frame) {
    return IsAny(frame.function, {"_prepare_input", "send_to_device", "move_data_to_device"});
  });
  if (by_library || !stack.user) return by_library;
  const std::string line = SourceLine(*stack.user);
  return std::ranges::any_of(Words{".to(", ".cuda(", "device="},
                             [&](auto part) { return line.find(part) != std::string::npos; });
}

}  // namespace gpuwatch
