#ifndef TOOLS_SIMGPU_VALUES_OPERANDS_H_
#define TOOLS_SIMGPU_VALUES_OPERANDS_H_

#include <span>

#include "tools/simgpu/values/interface.h"
#include "tools/simgpu/values/operators.h"

// The tensors of the operator that is running, once the process has host pages. A real kernel is
// given their addresses, which is how spilling learns what is in use, so a simulated one is too.
// The bytes that lie on host pages are counted in gpuwatchTrial.
namespace gpuwatch::simgpu::values {

void FollowOperands(HostBytesIn host_bytes_in);
void EnterOperator(const Operator& op, std::span<const pytorch::Value> arguments);
// Gives whether the operator that has now ended had anything on host pages.
bool LeaveOperator(const Operator& op, std::span<const pytorch::Value> results);
// Those of this thread's outermost operator that works.
std::span<const uintptr_t> OperandAddresses();

}  // namespace gpuwatch::simgpu::values

#endif  // TOOLS_SIMGPU_VALUES_OPERANDS_H_
