// Each cause is a pure function in a file of its own. docs/causes.md describes them.
#pragma once

#include <optional>

#include "report/causes/oom.h"
#include "report/model/run.h"

namespace gpuwatch {

// Fills in what can be told of a process from its own capture.
void Examine(Process& process);
// Fills in run.findings, examining the processes that need it.
void Diagnose(Run& run);

// Why memory ran out.
std::optional<Finding> CheckpointOnGpu(const Oom& oom);
std::optional<Finding> EvalAccumulation(const Oom& oom);
std::optional<Finding> Fragmentation(const Oom& oom);
std::optional<Finding> GrowingTensor(const Oom& oom);
std::optional<Finding> HeldAfterOom(const Oom& oom);
std::optional<Finding> Leak(const Oom& oom);
std::optional<Finding> MemoryCap(const Oom& oom);
std::optional<Finding> MissingNoGrad(const Oom& oom);
std::optional<Finding> OptimizerState(const Oom& oom);
std::optional<Finding> OtherProcess(const Oom& oom);
std::optional<Finding> OutsidePool(const Oom& oom);
std::optional<Finding> OversizedRequest(const Oom& oom);
std::optional<Finding> PinnedHost(const Oom& oom);
std::optional<Finding> Preallocation(const Oom& oom);
std::optional<Finding> RetainedAcrossSteps(const Oom& oom);
std::optional<Finding> StepTooBig(const Oom& oom);
std::optional<Finding> WeightsTooBig(const Oom& oom);

// Why a GPU was used that wasn't meant. These hold with or without an OOM.
std::optional<Finding> GpuUsedWhenDisabled(const Process& process);
std::optional<Finding> UnexpectedGpu(const Process& process);
std::optional<Finding> VisibleDevicesTooLate(const Process& process);
std::optional<Finding> VisibleDevicesOverwritten(const Process& process);
std::optional<Finding> VisibleDevicesInvalid(const Process& process);
std::optional<Finding> DeviceNumbering(const Process& process);
std::optional<Finding> ImplicitDataParallel(const Process& process);
std::optional<Finding> StrayContext(const Process& process);
std::optional<Finding> ForkAfterInit(const Process& process);

// What shows only when the processes of one host are compared.
using Host = std::vector<const Process*>;
std::optional<Finding> WorkerContexts(const Host& host);
std::optional<Finding> RanksShareGpu(const Host& host);

}  // namespace gpuwatch
