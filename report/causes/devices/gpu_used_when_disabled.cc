#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "interpose/capture/places.h"
#include "report/causes/causes.h"
#include "report/devices/cpu_request.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

// Where the user's own files on the stack ask for the CPU, as a sentence.
std::string LiteralOn(const Stack& stack) {
  const Source* searched = nullptr;
  for (const Frame* frame : stack.frames) {
    if (frame->code != Code::kUser || frame->native || !frame->source || frame->source == searched)
      continue;
    searched = frame->source;
    if (const auto literal = FindCpuLiteral(*frame->source)) {
      return absl::StrFormat(
          "%s has %s=True.",
          Place(Frame{.file = frame->file, .line = literal->line, .short_file = frame->short_file}),
          literal->name);
    }
  }
  return "";
}

Advice ForItsLibrary(const Stack& stack) {
  if (stack.Has(Tag::kJax)) {
    return BeforeCommand("JAX_PLATFORMS=cpu",
                         "before the command, since JAX otherwise takes every GPU when it starts",
                         kRounding);
  }
  if (stack.Has(Tag::kCuPy))
    return {"use NumPy in place of CuPy on this line", "since CuPy has no arrays on the CPU"};
  if (stack.Has(Tag::kTensorFlow)) {
    return {"tf.config.set_visible_devices([], \"GPU\")", "before TensorFlow's first operation"};
  }
  if (stack.Has(Tag::kOnnxRuntime))
    return {"InferenceSession(..., providers=[\"CPUExecutionProvider\"])"};
  return {
      "make this line follow the request for the CPU",
      stack.Has(Tag::kPyTorch)
          ? "with .to(\"cpu\"), or a device that is chosen by the request and not by is_available()"
          : ""};
}

}  // namespace

std::optional<Finding> GpuUsedWhenDisabled(const Process& process) {
  const auto use = std::ranges::find_if(process.story, [](const Event& event) {
    return event.kind == EventKind::kViolation || event.kind == EventKind::kContext ||
           event.kind == EventKind::kUse;
  });
  const Gpu* gpu = use == process.story.end() ? nullptr : process.GpuOf(use->ordinal);
  if (!gpu) return std::nullopt;

  Finding finding = {.cause = Cause::kGpuUsedWhenDisabled, .stack = use->stack};
  if (process.Has(capture::kNoGpu)) finding.evidence.emplace_back("The run has --no-gpu.");
  if (!process.cpu_request.empty()) {
    finding.evidence.push_back("The command line has " + process.cpu_request + ".");
  }
  if (capture::ParseSwitch(process.Variable("ACCELERATE_USE_CPU").value_or("")).value_or(false)) {
    finding.evidence.emplace_back("ACCELERATE_USE_CPU is on.");
  }
  finding.likely = finding.evidence.empty();
  if (const std::string literal = LiteralOn(*use->stack); !literal.empty()) {
    finding.evidence.push_back(literal);
  }
  if (finding.evidence.empty()) return std::nullopt;

  // Someone who asked for the CPU doesn't want to wait for the card, or to make room on it.
  finding.explains_oom = process.oom.has_value();
  finding.standing.kind = Standing::kDecisive;
  const bool only_tried = process.state == ProcessState::kStopped ||
                          (use->kind == EventKind::kContext && use->result != 0);
  finding.summary = absl::StrFormat(
      "the program %s %s, though %s.", only_tried ? "tried to use" : "used", Name(*gpu),
      finding.likely ? "its code seems to ask for the CPU" : "it was told to stay on the CPU");
  finding.evidence.push_back(
      absl::StrCat("The line above is its first use of a GPU, through ", use->name, "."));
  const Framework framework = FrameworkOf(*use->stack);
  if (use->stack->Has(Tag::kTrainingArguments)) {
    finding.fixes.push_back(
        WithKeywords("TrainingArguments", python::CallAt(use->stack->user, {"TrainingArguments"}),
                     {{"use_cpu", "True"}},
                     "on this line too: each TrainingArguments chooses its own device", kRounding));
  } else if (framework == Framework::kLightning) {
    finding.fixes.push_back({"Trainer(accelerator=\"cpu\")"});
  } else if (PhaseOf(*use->stack) == Phase::kCheckpointLoad &&
             !use->stack->Has(Tag::kSafetensors)) {
    finding.fixes.push_back(
        LoadOntoCpu(*use->stack, "since a file saved from a GPU is loaded back onto one"));
  } else if (use->stack->Has(Tag::kPinsBatch)) {
    finding.fixes.push_back({"DataLoader(pin_memory=False)", "since pinned memory needs a GPU"});
  } else {
    finding.fixes.push_back(ForItsLibrary(*use->stack));
  }
  finding.fixes.push_back(BeforeCommand(
      "CUDA_VISIBLE_DEVICES=\"\"",
      absl::StrCat("before the command, which hides every GPU from it",
                   process.Has(capture::kNoGpu) ? ", and leaves --no-gpu nothing to prove" : ""),
      kRounding));
  return finding;
}

}  // namespace gpuwatch
