#include <algorithm>

#include "tools/simgpu/cudnn/common.h"

// The loss of connectionist temporal classification. Its workspace hasn't been measured. It is
// taken to be the two tables of the forward-backward method, as in PyTorch's own kernels.
namespace gpuwatch::simgpu {
namespace {

struct Loss {
  int longest_label;
};

// The probabilities are by time, example and class.
CudnnStatus WorkspaceFor(const TensorDescriptor& probabilities, size_t longest_label,
                         size_t* bytes) {
  const size_t cells = (2 * longest_label + 1) * probabilities.sizes[0] * probabilities.sizes[1];
  return Output(bytes, 2 * cells * sizeof(float));
}

}  // namespace

extern "C" {

SIMGPU_CUDNN_DESCRIPTOR(CTCLoss, Loss)

CudnnStatus cudnnSetCTCLossDescriptorEx(Loss* loss) { return Output(loss, Loss{}); }

CudnnStatus cudnnSetCTCLossDescriptor_v9(Loss* loss, int /*type*/, int /*normalization*/,
                                         int /*gradients*/, int longest_label) {
  return Output(loss, Loss{longest_label});
}

CudnnStatus cudnnGetCTCLossWorkspaceSize(Handle*, const TensorDescriptor* probabilities,
                                         const TensorDescriptor*, const int* /*labels*/,
                                         const int* label_lengths, const int* /*input_lengths*/,
                                         int /*algorithm*/, const Loss*, size_t* bytes) {
  if (probabilities == nullptr || label_lengths == nullptr || probabilities->sizes[1] < 1)
    return kCudnnBadParam;
  const int longest = *std::max_element(label_lengths, label_lengths + probabilities->sizes[1]);
  return WorkspaceFor(*probabilities, longest, bytes);
}

CudnnStatus cudnnGetCTCLossWorkspaceSize_v8(Handle*, int /*algorithm*/, const Loss* loss,
                                            const TensorDescriptor* probabilities,
                                            const TensorDescriptor*, size_t* bytes) {
  if (probabilities == nullptr || loss == nullptr) return kCudnnBadParam;
  return WorkspaceFor(*probabilities, loss->longest_label, bytes);
}

SIMGPU_CUDNN_COMPUTE(cudnnCTCLoss)
SIMGPU_CUDNN_COMPUTE(cudnnCTCLoss_v8)

}  // extern "C"
}  // namespace gpuwatch::simgpu
