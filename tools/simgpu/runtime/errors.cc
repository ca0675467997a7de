#include "tools/simgpu/generated.h"
#include "tools/simgpu/runtime/calls.h"
#include "tools/simgpu/status_text.h"

namespace gpuwatch::simgpu {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

}  // namespace

cudaError_t Finish(CUresult result) {
  const auto error = static_cast<cudaError_t>(result);
  if (error != cudaSuccess) last_error = error;
  return error;
}

int NotSupported() { return Finish(CUDA_ERROR_NOT_SUPPORTED); }

extern "C" {

cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() {
  const cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) {
  const char* name = StatusName(error);
  return name == nullptr ? "unrecognized error code" : name;
}

const char* cudaGetErrorString(cudaError_t error) {
  const char* text = StatusText(error);
  return text == nullptr ? cudaGetErrorName(error) : text;
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
