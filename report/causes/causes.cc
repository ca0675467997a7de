#include "report/causes/causes.h"

namespace gpuwatch {
namespace {

constexpr std::optional<Finding> (*kMemoryCauses[])(const Oom&) = {
    EvalAccumulation,
    OtherProcess,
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
  std::ranges::stable_sort(found, std::greater(), &Finding::weight);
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
