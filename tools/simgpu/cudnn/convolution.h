#ifndef TOOLS_SIMGPU_CUDNN_CONVOLUTION_H_
#define TOOLS_SIMGPU_CUDNN_CONVOLUTION_H_

#include <cstdint>

// The workspace that cuDNN's engines ask for, by rules that were drawn from an H100's choices.
// docs/accuracy.md says how well they hold.
namespace gpuwatch::simgpu {

struct Tensor {
  enum Type : int { kFloat = 0, kHalf = 2, kBfloat16 = 9 };

  [[nodiscard]] int64_t positions() const { return sizes[2] * sizes[3] * sizes[4]; }
  [[nodiscard]] int64_t elements() const { return sizes[0] * sizes[1] * positions(); }

  Type type;
  int64_t sizes[5];  // count, channels, then space. Those that it doesn't have are 1
  bool is_volume;
  bool channels_last;
};

// In the order in which they are offered. PyTorch takes the first whose workspace it can get.
enum class Engine : int64_t { kTensorCores, kPlainCores, kNoWorkspace, kCount };

struct Convolution {
  enum Pass { kNone, kForward, kInputGradient, kFilterGradient };

  [[nodiscard]] int64_t WorkspaceBytes(Engine engine, int capability) const;

  Pass pass;
  Tensor input;
  Tensor filter;
  Tensor output;
};

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_CUDNN_CONVOLUTION_H_
