#include "report/causes/causes.h"

namespace gpuwatch {
namespace {

constexpr std::optional<Finding> (*kMemoryCauses[])(const Oom&) = {
    CheckpointOnGpu, EvalAccumulation, Fragmentation,
    GrowingTensor,   HeldAfterOom,     Leak,
    MemoryCap,       MissingNoGrad,    OptimizerState,
    OtherProcess,    OutsidePool,      OversizedRequest,
    PinnedHost,      Preallocation,    RetainedAcrossSteps,
    StepTooBig,      WeightsTooBig,
};

// Where the first explains the same bytes better, the second isn't given.
constexpr std::pair<std::string_view, std::string_view> kSupersedes[] = {
    {"held-after-oom", "missing-no-grad"},    {"held-after-oom", "retained-across-steps"},
    {"missing-no-grad", "eval-accumulation"}, {"missing-no-grad", "retained-across-steps"},
    {"missing-no-grad", "step-too-big"},      {"eval-accumulation", "step-too-big"},
    {"growing-tensor", "step-too-big"},       {"oversized-request", "step-too-big"},
    {"weights-too-big", "step-too-big"},      {"checkpoint-on-gpu", "weights-too-big"},
};

// In the order in which they are shown.
constexpr std::optional<Finding> (*kDeviceCauses[])(const Process&) = {
    GpuUsedWhenDisabled,   UnexpectedGpu,   VisibleDevicesTooLate, VisibleDevicesOverwritten,
    VisibleDevicesInvalid, DeviceNumbering, ImplicitDataParallel,  StrayContext,
};

// Processes that have one cause at one line share a finding.
void Add(Finding finding, const Process& process, std::vector<Finding>& findings) {
  auto same = std::ranges::find_if(findings, [&](const Finding& other) {
    return other.cause == finding.cause && other.stack->user == finding.stack->user;
  });
  if (same == findings.end()) same = findings.insert(same, std::move(finding));
  same->processes.push_back(&process);
}

std::vector<Finding> Explain(const Process& process) {
  const Oom oom(process);
  std::vector<Finding> found;
  for (const auto cause : kMemoryCauses) {
    if (auto finding = cause(oom)) {
      finding->explains_oom = true;
      found.push_back(std::move(*finding));
    }
  }
  for (const auto& [better, worse] : kSupersedes) {
    if (std::ranges::count(found, better, &Finding::cause) == 0) continue;
    std::erase_if(found,
                  [worse = worse](const Finding& finding) { return finding.cause == worse; });
  }
  std::ranges::stable_sort(found, std::greater(), &Finding::weight);
  // Most causes leave some idle cache behind, and would not be cured with it.
  if (found.size() > 1 && found[0].cause != "fragmentation") {
    std::erase_if(found, [](const Finding& finding) { return finding.cause == "fragmentation"; });
  }
  return found;
}

}  // namespace

void Diagnose(Run& run) {
  run.findings.clear();
  // The first failure comes first: later ones may only follow from it.
  std::vector<const Process*> failed;
  for (const Process& process : run.processes) {
    if (process.oom) failed.push_back(&process);
  }
  std::ranges::stable_sort(failed, {}, [](const Process* process) { return process->oom->time; });
  for (const Process* process : failed) {
    for (Finding& finding : Explain(*process)) Add(std::move(finding), *process, run.findings);
  }
  for (const auto cause : kDeviceCauses) {
    for (const Process& process : run.processes) {
      if (auto finding = cause(process)) Add(std::move(*finding), process, run.findings);
    }
  }
}

}  // namespace gpuwatch
