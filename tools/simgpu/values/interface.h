#ifndef TOOLS_SIMGPU_VALUES_INTERFACE_H_
#define TOOLS_SIMGPU_VALUES_INTERFACE_H_

#include <cstddef>
#include <cstdint>
#include <span>

// What the simulated runtime and NCCL may ask about the values of PyTorch's small tensors.
namespace gpuwatch::simgpu {

// Integers and booleans steer programs. Floats do so only as a few scores or a scale, and
// computing more of them would run the model on the CPU.
inline constexpr int64_t kMostIntegers = 1 << 20;
// For a list such as a graph's edges, or a mask over it, and only while its values are known.
inline constexpr int64_t kMostIndexes = 1 << 24;
inline constexpr int64_t kMostFloats = 1 << 12;

// In rising order, so that a result is as certain as the least of its inputs.
enum class Certainty : uint8_t {
  kUnknown,
  kMadeUp,
  kSpread,  // made-up choices that fall evenly on all the candidates
  kDrawn,   // random numbers, which are as likely as those that a GPU would draw
  kReal,
};

using HostBytesIn = size_t (*)(uintptr_t address, size_t size);

struct TensorValues {
  // Leaves `to` alone where the answer is kUnknown.
  Certainty (*read)(void* to, uintptr_t from, size_t size);
  // `from` may be null with kUnknown.
  void (*write)(uintptr_t to, const void* from, size_t size, Certainty certainty);
  // With 1 when a stream begins to capture a graph, and with -1 when it ends.
  void (*count_captures)(int change);
  void (*note_launch)();  // of a kernel or a graph
  // These two are described in operands.h.
  void (*follow_operands)(HostBytesIn);
  std::span<const uintptr_t> (*operands)();
};

// Null until PyTorch has started CUDA. The preloaded switch defines it.
extern "C" [[gnu::weak]] const TensorValues* gpuwatchTensorValues();

inline const TensorValues* ActiveTensorValues() {
  return gpuwatchTensorValues == nullptr ? nullptr : gpuwatchTensorValues();
}

// The one export of libtensorvalues.so. Null where it can't serve this release of PyTorch.
extern "C" const TensorValues* gpuwatchStartTensorValues();

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_VALUES_INTERFACE_H_
