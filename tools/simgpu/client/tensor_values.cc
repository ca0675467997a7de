#include "tools/simgpu/client/tensor_values.h"

#include "tools/simgpu/state/state.h"
#include "tools/simgpu/values/interface.h"

namespace gpuwatch::simgpu {
namespace {

Driver plain;

// The driver reads first, and tells the private layer of any read that follows a kernel. That holds
// for real values too, since a kernel launched outside PyTorch's operators may have changed them.
CUresult CopyToHost(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  const TensorValues* values = ActiveTensorValues();
  State* state = values == nullptr ? nullptr : SharedState();
  if (state == nullptr) return plain.cuMemcpyDtoHAsync(to, from, size, stream);
  const SharedLock lock(state->reading_mutex);
  const uint64_t zero_reads = state->zero_reads;
  const CUresult result = plain.cuMemcpyDtoHAsync(to, from, size, stream);
  if (result != CUDA_SUCCESS || values->read(to, from, size) != Certainty::kReal) return result;
  // The driver's zeros never reached the program, so its count of them is taken back.
  if (state->zero_reads > zero_reads) --state->zero_reads;
  return result;
}

void CountCaptures(int change) {
  if (const TensorValues* values = ActiveTensorValues()) values->count_captures(change);
}

CUresult BeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  const CUresult result = plain.cuStreamBeginCapture(stream, mode);
  if (result == CUDA_SUCCESS) CountCaptures(1);
  return result;
}

CUresult EndCapture(CUstream stream, CUgraph* graph) {
  CountCaptures(-1);
  return plain.cuStreamEndCapture(stream, graph);
}

// The running operator's tensors take the place of the kernel's own arguments.
CUresult Launch(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                CUstream stream, void** arguments, void** /*extra*/) {
  const TensorValues* values = ActiveTensorValues();
  const auto operands = values == nullptr ? std::span<const uintptr_t>() : values->operands();
  size_t bytes = operands.size_bytes();
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<uintptr_t*>(operands.data()),
                   CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  return plain.cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                              shared_bytes, stream, bytes > 0 ? nullptr : arguments,
                              bytes > 0 ? extra : nullptr);
}

}  // namespace

void AddTensorValues(Driver& driver) {
  plain = driver;
  driver.cuMemcpyDtoHAsync = CopyToHost;
  driver.cuLaunchKernel = Launch;
  driver.cuStreamBeginCapture = BeginCapture;
  driver.cuStreamEndCapture = EndCapture;
}

}  // namespace gpuwatch::simgpu
