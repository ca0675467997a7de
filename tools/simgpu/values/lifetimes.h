#ifndef TOOLS_SIMGPU_VALUES_LIFETIMES_H_
#define TOOLS_SIMGPU_VALUES_LIFETIMES_H_

#include <cstdint>
#include <span>

#include "tools/simgpu/values/operators.h"
#include "tools/simgpu/values/pytorch.h"

// When each large block is read, around one moment of a trial: its peak, or else its census.
// Time is counted in operators. A view doesn't read its tensor, and nor does writing in place.
namespace gpuwatch::simgpu::values {

void NoteArguments(const Operator& op, std::span<const pytorch::Value> arguments);
// Gives whether a census is due now. `results` is empty if the operator threw.
bool NoteResults(const Operator& op, std::span<const pytorch::Value> results);

// One block that was alive at the moment. tools/trial/inside/lifetimes.py has the same fields.
struct Reads {
  int64_t address;
  int64_t bytes;
  int64_t made;
  int64_t before;  // its last read until then, or 0
  int64_t line;    // of that read, as Trial::find_line numbered it, or 0
  int64_t after;   // its first read since, or 0
};

struct Moment {
  int64_t time;
  int64_t end;
  int64_t peak_bytes;  // of the blocks that are followed, over the whole run
  int64_t count;
  const Reads* blocks;
};
// Valid until the next call.
extern "C" const Moment* gpuwatchMoment();

}  // namespace gpuwatch::simgpu::values

#endif  // TOOLS_SIMGPU_VALUES_LIFETIMES_H_
