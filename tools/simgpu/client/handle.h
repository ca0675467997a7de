#ifndef TOOLS_SIMGPU_CLIENT_HANDLE_H_
#define TOOLS_SIMGPU_CLIENT_HANDLE_H_

#include <cuda.h>

#include <cstddef>
#include <cstdlib>
#include <new>

// What the libraries have in common. Their headers may not be installed, so each declares
// the little that it needs, and leaves out trailing parameters that it doesn't read.
namespace gpuwatch::simgpu {

// These libraries are preloaded into every process, so they do without the C++ runtime.
template <typename T>
bool Create(T** object) {
  void* memory = object == nullptr ? nullptr : malloc(sizeof(T));
  if (memory != nullptr) *object = new (memory) T{};
  return memory != nullptr;
}

// Like the real ones, a handle keeps some device memory, which it gets from the driver.
struct Handle {
  CUdeviceptr memory;
  CUstream stream;
};

CUresult OpenHandle(Handle& handle, size_t bytes);
void CloseHandle(const Handle& handle);

// cuBLAS keeps a larger pool for each handle from capability 9.0 on. So does cuSOLVER, which has
// such a handle inside.
size_t BlasHandleBytes();
// Takes the memory of this library's kernels, once on each GPU. The sizes are an H100's, and are
// used from capability 9.0 on. The figures for older cards' contexts have such memory in them.
CUresult LoadCode(size_t bytes);

// Stands for any computation: it makes device memory unknown, and a graph can capture it.
CUresult LaunchKernel(CUstream stream);

template <typename T>
CUresult CreateHandle(T** handle, size_t bytes, size_t code_bytes = 0) {
  if (const CUresult result = LoadCode(code_bytes)) return result;
  if (!Create(handle)) return CUDA_ERROR_INVALID_VALUE;
  const CUresult result = OpenHandle(**handle, bytes);
  if (result != CUDA_SUCCESS) {
    free(*handle);
    *handle = nullptr;
  }
  return result;
}

template <typename T>
void DestroyHandle(T* handle) {
  if (handle != nullptr) CloseHandle(*handle);
  free(handle);
}

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_CLIENT_HANDLE_H_
