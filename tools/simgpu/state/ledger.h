#ifndef TOOLS_SIMGPU_STATE_LEDGER_H_
#define TOOLS_SIMGPU_STATE_LEDGER_H_

#include <cstdint>

#include "tools/simgpu/state/layout.h"

// Who holds how much of each GPU. A process owns a slot by locking that byte of the state file.
// The kernel drops the lock when the process dies or execs, whether or not it is reaped.
namespace gpuwatch::simgpu {

// Once per process, before any charge. False when every slot is taken.
[[nodiscard]] bool ClaimSlot(State& state);

// Keeps a forked child from holding its parent's memory after the parent has died.
void DropInheritedSlot();

void ReleaseDeadProcesses(State& state);

// Counts dead processes until they are released.
uint64_t FreeBytes(const State& state, const Gpu& gpu);

[[nodiscard]] bool Charge(State& state, Gpu& gpu, uint64_t bytes);
void Refund(Gpu& gpu, uint64_t bytes);

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_STATE_LEDGER_H_
