#include "tools/simgpu/cudnn/convolution.h"

#include <algorithm>

namespace gpuwatch::simgpu {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

int64_t Padded(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }

struct Shape : Convolution {
  [[nodiscard]] int64_t channels() const { return filter.sizes[1]; }  // of one group
  [[nodiscard]] bool is_grouped() const { return input.sizes[1] > channels(); }
  [[nodiscard]] bool is_strided() const { return input.positions() >= 2 * output.positions(); }
  [[nodiscard]] bool is_square(int64_t side) const {
    return !filter.is_volume && filter.sizes[2] == side && filter.sizes[3] == side;
  }
  [[nodiscard]] int64_t activations() const { return input.elements() + output.elements(); }
  // One with a single channel is laid out both ways.
  [[nodiscard]] bool channels_last() const { return input.channels_last && output.channels_last; }
};

// The filter's gradient is summed in parts, with a tile of float32 for each multiprocessor. A large
// filter has enough tiles to do without.
int64_t PartialSumBytes(const Shape& shape) {
  constexpr int64_t kMultiprocessors = 132;
  // Some layers of volumes took a few MiB for this, but the largest of whole networks took none.
  if (shape.is_grouped() || shape.input.is_volume) return 0;
  const int64_t rows = shape.filter.sizes[0];
  const int64_t columns =
      shape.channels() < 8 ? shape.channels() * shape.filter.positions() : shape.channels();
  const auto side = [](int64_t size) { return size > 64 ? 128 : 64; };
  const int64_t tile = int64_t{4} * side(rows) * side(columns);
  if (shape.input.type == Tensor::kFloat) return kMultiprocessors * tile;
  if (std::min(rows, columns) >= 512) return 0;
  return kMultiprocessors * tile * (std::min(rows, columns) >= 256 ? 2 : 1);
}

// Tensor cores read channels last, 16 bytes at a time. So an operand that is laid out otherwise, or
// whose channels don't fill such reads, is first copied into the workspace.
int64_t OnTensorCores(const Shape& shape) {
  const bool is_float = shape.input.type == Tensor::kFloat;
  const int64_t bytes = is_float ? 4 : 2;
  const int64_t unit = 16 / bytes;
  const int64_t taps = shape.filter.positions();
  const bool sums = shape.pass == Convolution::kFilterGradient;
  const bool is_thin = std::min(shape.input.sizes[1], shape.output.sizes[1]) < unit;

  // A plain product of matrices. Each example's share of the filter's gradient is kept apart.
  if (taps == 1 && !shape.is_strided() && !shape.channels_last() &&
      shape.input.positions() % 4 == 0) {
    return sums ? std::min(4 * shape.input.sizes[0] * shape.filter.elements(), 64 * kMebibyte) : 0;
  }
  if (shape.is_grouped() && shape.channels() == 1) {
    if (shape.input.is_volume) return 4 * bytes * shape.activations();  // each group is padded
    return sums && !shape.channels_last() && shape.input.sizes[2] > 1 ? bytes * shape.activations()
                                                                      : 0;
  }
  // Sums this short are left to the plain cores.
  const bool is_short = shape.channels() * taps <= (shape.channels_last() ? 32 : 48);
  if (is_float && is_thin && is_short && !shape.input.is_volume) return 0;

  if (is_float && is_thin && shape.pass == Convolution::kInputGradient && !shape.channels_last())
    return 0;

  // The kernels for float32 that take few channels want the other layout.
  const bool copies_all =
      is_float && sums && (is_thin || (shape.is_grouped() && shape.channels() < 32));
  // Those for a stride can write channels first.
  const bool writes_output = is_float && !is_thin && shape.pass == Convolution::kForward &&
                             shape.is_strided() && !shape.input.is_volume;
  int64_t total = sums ? PartialSumBytes(shape) : 0;
  for (const Tensor* tensor : {&shape.input, &shape.filter, &shape.output}) {
    const int64_t channels = tensor->sizes[1];
    const int64_t padded = shape.is_grouped() ? channels : Padded(channels, unit);
    if (writes_output && tensor == &shape.output) continue;
    if (copies_all || !shape.channels_last() || padded > channels)
      total += bytes * tensor->sizes[0] * padded * tensor->positions();
  }
  return total;
}

// For float32 with TF32 turned off. These kernels read channels first.
int64_t OnPlainCores(const Shape& shape) {
  const bool sums = shape.pass == Convolution::kFilterGradient;
  const Tensor& output = shape.output;
  const int64_t copies = 4 * (shape.activations() + shape.filter.elements());
  const int64_t planes = output.sizes[0] * (shape.input.sizes[1] + output.sizes[1]);
  const int64_t for_layout = shape.channels_last() ? copies : 0;
  if (shape.channels() == 1) return 0;
  if (!sums) return for_layout;
  // Winograd's method turns each tile of 4 x 4, and each filter, into one of 6 x 6.
  if (shape.is_square(3) && !shape.is_strided() && shape.channels() > 32) {
    const int64_t tiles = Padded(output.sizes[2], 4) * Padded(output.sizes[3], 4) / 16;
    return for_layout + (planes * tiles + shape.filter.elements() / 9) * 36 * 4;
  }
  // A small image goes through a Fourier transform of 32 x 32, of which there are two copies.
  if (shape.is_square(5) && !shape.is_strided() && output.positions() <= int64_t{32} * 32)
    return planes * 2 * 32 * 17 * 8;
  // The kernels for volumes and for wide signals are the exception, and read channels last.
  const bool is_signal = shape.input.sizes[2] == 1 && shape.channels() >= 256;
  return (shape.input.is_volume || is_signal) && !shape.channels_last() ? copies : 0;
}

}  // namespace

int64_t Convolution::WorkspaceBytes(Engine engine, int capability) const {
  if (pass == kNone || engine == Engine::kNoWorkspace) return 0;
  if (engine == Engine::kPlainCores)
    return input.type == Tensor::kFloat ? OnPlainCores({*this}) : 0;
  const bool has_cores = input.type == Tensor::kHalf ? capability >= 70
                         : input.type == Tensor::kFloat || input.type == Tensor::kBfloat16
                             ? capability >= 80
                             : false;
  return has_cores ? OnTensorCores({*this}) : 0;
}

}  // namespace gpuwatch::simgpu
