#include "report/analysis/phases.h"

#include <initializer_list>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "report/analysis/python_source.h"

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
      frame.Is("/torch/nn/parameter.py", "__deepcopy__") ||
      (frame.function == "__init__" && (frame.In("/torch/nn/") || frame.In("/models/") ||
                                        frame.In("/transformers/pytorch_utils.py")))) {
    return Phase::kWeights;
  }
  return std::nullopt;
}

bool IsUnderNoGrad(const Frame& frame) {
  return IsWithin(frame, {"with torch.no_grad():", "with torch.no_grad(),",
                          "with torch.inference_mode():", "with torch.inference_mode(),"});
}

bool IsNamedTraining(const Frame& frame) { return HasWord(frame, {"train", "training", "fit"}); }

bool IsMove(const Stack& stack) {
  return PhaseOf(stack) == Phase::kOther && LineHas(stack.user, {".to(", ".cuda("});
}

bool FollowsEval(const Frame& frame) {
  return frame.code == Code::kUser && LastBefore(frame, {".eval()", ".train()"}) == ".eval()";
}

bool FindEvaluating(const Stack& stack) {
  // The innermost frame that says either decides: `train` calls `evaluate`, and the reverse.
  for (const Frame* frame : stack.frames) {
    if (frame->code == Code::kSystem) continue;
    // A loop written in place has no name, but says what it is.
    if (FollowsEval(*frame) && IsUnderNoGrad(*frame)) return true;
    if (IsNamedTraining(*frame)) return false;
    if (frame->function == "test" || frame->function == "test_step" ||
        HasWord(*frame, {"eval", "evaluate", "evaluation", "validate", "validation", "valid", "val",
                         "predict", "prediction", "predictions", "infer", "inference"})) {
      return true;
    }
  }
  return false;
}

Phase FindPhase(const Stack& stack) {
  if (stack.thread == capture::Thread::kBackward) return Phase::kBackward;
  for (const Frame* frame : stack.frames) {
    if (const auto phase = PhaseOf(*frame)) return *phase;
  }
  if (stack.In("/torch/serialization.py") || stack.In("/safetensors/")) {
    return Phase::kCheckpointLoad;
  }
  return LineHas(stack.user, {"Parameter("}) ? Phase::kWeights : Phase::kOther;
}

bool FindKvCache(const Stack& stack) {
  if (stack.In("/transformers/cache_utils.py")) return true;
  const bool decodes = stack.Find([](const Frame& frame) {
    return frame.code == Code::kUser && HasWord(frame, {"generate", "decode"});
  });
  return IsJoin(stack) &&
         (decodes || LineHas(stack.user, {"past_k", "past_v", "kv", "k_cache", "v_cache"}) ||
          (PhaseOf(stack) == Phase::kForward && LineHas(stack.user, {"past", "cache"})));
}

}  // namespace

Phase PhaseOf(const Stack& stack) {
  if (stack.phase < 0) stack.phase = static_cast<int>(FindPhase(stack));
  return static_cast<Phase>(stack.phase);
}

std::vector<Phase> PhasesOf(const Memory& memory) {
  std::vector<Phase> phases;
  phases.reserve(memory.sites.size());
  for (const Site& site : memory.sites) phases.push_back(PhaseOf(*site.stack));
  return phases;
}

bool HasRunAModel(const Memory& memory) {
  return std::ranges::any_of(memory.sites, [](const Site& site) {
    const Phase phase = PhaseOf(*site.stack);
    return phase == Phase::kForward || phase == Phase::kBackward;
  });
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
  if (!stack.evaluating) stack.evaluating = FindEvaluating(stack);
  return *stack.evaluating;
}

bool IsInEvalMode(const Stack& stack) {
  return PhaseOf(stack) != Phase::kBackward && stack.Find(FollowsEval) &&
         !stack.Find([](const Frame& frame) {
           return frame.code == Code::kUser &&
                  (IsFollowedBy(frame, "backward") || IsNamedTraining(frame));
         });
}

bool IsKvCache(const Stack& stack) {
  if (!stack.kv_cache) stack.kv_cache = FindKvCache(stack);
  return *stack.kv_cache;
}

bool IsTrainerJoin(const Frame& frame) {
  return frame.Is("/transformers/trainer_pt_utils.py", "nested_concat");
}

bool IsJoin(const Stack& stack) {
  return stack.Find(IsTrainerJoin) || stack.In("/transformers/cache_utils.py") ||
         LineHas(stack.user, {"cat(", "concatenate(", "stack(", "pad("});
}

bool IsWithoutGradients(const Stack& stack) {
  for (const Frame* frame : stack.frames) {
    // An optimizer turns them back on for its closure.
    if (IsAny(frame->function, {"closure", "training_step"})) return false;
    if (frame->Is("/torch/utils/_contextlib.py", "decorate_context") ||
        frame->Is("/transformers/trainer.py", "prediction_step") ||
        frame->In("/loops/evaluation_loop.py") || frame->In("/loops/prediction_loop.py") ||
        IsUnderNoGrad(*frame)) {
      return true;
    }
  }
  return false;
}

bool IsInput(const Stack& stack) {
  if (PhaseOf(stack) != Phase::kOther) return false;
  const bool by_library = stack.Find([](const Frame& frame) {
    return IsAny(frame.function, {"_prepare_input", "send_to_device", "move_data_to_device"});
  });
  return by_library || LineHas(stack.user, {".to(", ".cuda(", "device="});
}

bool IsWeightsMove(const Stack& stack) {
  return IsMove(stack) && LineHas(stack.user, {"state", "weight", "param"});
}

bool IsDataMove(const Stack& stack) {
  return IsMove(stack) && !IsWeightsMove(stack) && !IsJoin(stack) &&
         (!stack.library || stack.library->native);
}

}  // namespace gpuwatch
