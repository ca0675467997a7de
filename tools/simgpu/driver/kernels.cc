#include <algorithm>

#include "tools/simgpu/driver/contents.h"
#include "tools/simgpu/driver/loaded_kernels.h"
#include "tools/simgpu/driver/stream.h"
#include "tools/simgpu/driver/virtual_memory.h"
#include "tools/simgpu/state/state.h"
#include "tools/simgpu/values/interface.h"

// Any non-null handle is a kernel, since none is run.
namespace gpuwatch::simgpu {
namespace {

// As with lazy loading, a question about a kernel loads it.
CUresult CheckFunction(CUfunction function) {
  RETURN_IF_ERROR(CheckContext());
  return function == nullptr ? CUDA_ERROR_INVALID_HANDLE : LoadKernel(function);
}

// Only arguments that come in one buffer have a known length. Each word is taken for an address.
bool UsesHole(void** extra) {
  const CUdeviceptr* words = nullptr;
  size_t bytes = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) words = static_cast<CUdeviceptr*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = *static_cast<size_t*>(extra[1]);
  }
  return words != nullptr && std::any_of(words, words + bytes / sizeof(*words),
                                         [](CUdeviceptr word) { return HasHole(word, 1); });
}

CUresult Launch(CUfunction function, CUstream stream, void** extra) {
  if (function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (UsesHole(extra)) return CUDA_ERROR_ILLEGAL_ADDRESS;
  RETURN_IF_ERROR(LoadKernel(function));
  if (const TensorValues* values = ActiveTensorValues()) values->note_launch();
  return Submit(stream, [] {
    ForgetAllContents();
    return CUDA_SUCCESS;
  });
}

}  // namespace

extern "C" {

// These describe a tensor to a kernel, which is never run.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType, cuuint32_t, void*,
                                const cuuint64_t*, const cuuint64_t*, const cuuint32_t*,
                                const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return Output(map, CUtensorMap{});
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType, cuuint32_t, void*,
                                 const cuuint64_t*, const cuuint64_t*, const int*, const int*,
                                 cuuint32_t, cuuint32_t, const cuuint32_t*, CUtensorMapInterleave,
                                 CUtensorMapSwizzle, CUtensorMapL2promotion,
                                 CUtensorMapFloatOOBfill) {
  return Output(map, CUtensorMap{});
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* map, void*) { return Output(map, CUtensorMap{}); }

CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream stream, void**, void** extra) {
  return Launch(function, stream, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned,
                                   unsigned, unsigned, unsigned, CUstream stream, void**) {
  return Launch(function, stream, nullptr);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void**, void** extra) {
  return config == nullptr ? CUDA_ERROR_INVALID_VALUE : Launch(function, config->hStream, extra);
}

// No kernel has a parameter that the simulation knows of.
CUresult cuFuncGetParamInfo(CUfunction, size_t, size_t*, size_t*) {
  return CUDA_ERROR_INVALID_VALUE;
}
CUresult cuKernelGetParamInfo(CUkernel, size_t, size_t*, size_t*) {
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute name, CUfunction function) {
  RETURN_IF_ERROR(CheckFunction(function));
  switch (name) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return Output(value, 1024);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return Output(value, 32);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return Output(value, 48 << 10);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return Output(value, SharedState()->capability);
    default:
      return Output(value, 0);
  }
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute, int) {
  return CheckFunction(function);
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache) { return CheckFunction(function); }

CUresult cuFuncLoad(CUfunction function) { return CheckFunction(function); }

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function,
                                                     int block_size, size_t) {
  RETURN_IF_ERROR(CheckFunction(function));
  if (block_size <= 0) return CUDA_ERROR_INVALID_VALUE;
  return Output(blocks, block_size < 64 ? 32 : 2048 / block_size);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction function,
                                                              int block_size, size_t shared_bytes,
                                                              unsigned) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, block_size, shared_bytes);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
