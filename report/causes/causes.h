// Each cause is a pure function in a file of its own. docs/causes.md describes them.
#pragma once

#include <optional>

#include "report/causes/oom.h"
#include "report/model/run.h"

namespace gpuwatch {

// Fills in run.findings.
void Diagnose(Run& run);

// Why memory ran out.
std::optional<Finding> EvalAccumulation(const Oom& oom);
std::optional<Finding> OtherProcess(const Oom& oom);

// Why a GPU was used that wasn't meant. These hold with or without an OOM.
std::optional<Finding> GpuUsedWhenDisabled(const Process& process);
std::optional<Finding> UnexpectedGpu(const Process& process);
std::optional<Finding> VisibleDevicesTooLate(const Process& process);
std::optional<Finding> VisibleDevicesOverwritten(const Process& process);
std::optional<Finding> VisibleDevicesInvalid(const Process& process);
std::optional<Finding> DeviceNumbering(const Process& process);
std::optional<Finding> ImplicitDataParallel(const Process& process);
std::optional<Finding> StrayContext(const Process& process);

}  // namespace gpuwatch
