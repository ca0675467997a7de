#ifndef TOOLS_SIMGPU_VALUES_TWINS_H_
#define TOOLS_SIMGPU_VALUES_TWINS_H_

#include <optional>
#include <span>
#include <vector>

#include "tools/simgpu/values/interface.h"
#include "tools/simgpu/values/operators.h"
#include "tools/simgpu/values/pytorch.h"

namespace gpuwatch::simgpu::values {

// Calls visit(tensor) for the tensor that `value` is, or for each that it lists.
template <typename Visit>
void ForEachTensor(const pytorch::Value& value, const Visit& visit) {
  if (pytorch::Tensor* tensor = value.tensor()) {
    visit(*tensor);
  } else if (value.is_list()) {
    for (const pytorch::Value& element : value.list()) {
      if (pytorch::Tensor* listed = element.tensor()) visit(*listed);
    }
  }
}

inline bool IsOnGpu(const pytorch::Tensor& tensor) {
  return tensor.storage() != nullptr && tensor.storage()->on_gpu();
}

// A float of any width that has only this byte is over 4.
inline constexpr char kByteOfLargeFloats = 0x44;

// Whether it may have values.
bool IsSmall(const pytorch::Tensor& tensor);
// Whether it may have values though it isn't small, if they follow from known ones.
bool IsIndexList(const pytorch::Tensor& tensor);

// A call on the GPU, copied before it runs so that it can be repeated on the CPU.
class TwinCall {
 public:
  // Nothing unless the operator has a kernel for the CPU and every tensor is small.
  static std::optional<TwinCall> Of(const Operator& op, std::span<const pytorch::Value> arguments);

  // That of the least certain input.
  [[nodiscard]] Certainty inputs() const { return inputs_; }

  // Makes no element of the first tensor zero.
  void SetEveryElement();

  // Unknown inputs count as zeros. Empty where the CPU's kernel refuses them.
  [[nodiscard]] std::vector<pytorch::Reference> Run() const;

  // Runs it, and gives the values to `results`, which are what the GPU's call returned.
  bool Fill(std::span<const pytorch::Value> results) const;

 private:
  struct TensorCopy {
    std::vector<int64_t> sizes;
    pytorch::Dtype dtype;
    std::vector<char> bytes;  // empty for zeros
  };

  struct Argument {
    bool is_tensor;
    pytorch::Reference other;  // a list of tensors is kept for its type and its gaps
  };

  explicit TwinCall(const Operator& op) : op_(&op) {}
  void Copy(const pytorch::Tensor& tensor, bool read);

  const Operator* op_;
  std::vector<Argument> arguments_;
  std::vector<TensorCopy> tensors_;  // in the order of the arguments
  Certainty inputs_ = Certainty::kReal;
};

}  // namespace gpuwatch::simgpu::values

#endif  // TOOLS_SIMGPU_VALUES_TWINS_H_
