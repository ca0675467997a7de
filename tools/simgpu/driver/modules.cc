#include <unistd.h>

#include "tools/simgpu/driver/context.h"
#include "tools/simgpu/driver/devices.h"
#include "tools/simgpu/driver/heap.h"
#include "tools/simgpu/driver/loaded_kernels.h"

// Code is never read. Each module takes one granule, and has a function of every name.

struct CUlib_st {
  CUmodule module;  // null until a context needs it
};

namespace gpuwatch::simgpu {
namespace {

// About what one of Triton's takes.
constexpr size_t kModuleBytes = 64 << 10;

CUresult CheckFile(const char* path) {
  if (path == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return access(path, R_OK) == 0 ? CUDA_SUCCESS : CUDA_ERROR_FILE_NOT_FOUND;
}

bool IsLoaded(CUmodule module) {
  const std::optional<Allocation> allocation = FindAllocation(Address(module));
  return allocation && allocation->kind == Kind::kModule;
}

}  // namespace

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (module == nullptr || image == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUdeviceptr address = 0;
  RETURN_IF_ERROR(AllocateOnDevice(kModuleBytes, Kind::kModule, address));
  return Output(module, Pointer<CUmodule>(address));
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned, CUjit_option*, void**) {
  return cuModuleLoadData(module, image);
}

CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return cuModuleLoadData(module, image);
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  RETURN_IF_ERROR(CheckFile(path));
  return cuModuleLoadData(module, path);
}

CUresult cuModuleUnload(CUmodule module) {
  RETURN_IF_ERROR(FreeAllocation(Address(module), {Kind::kModule}));
  UnloadKernelsOf(module);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  RETURN_IF_ERROR(CheckContext());
  if (!IsLoaded(module)) return CUDA_ERROR_INVALID_HANDLE;
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUfunction found = KernelNamed(module, name);
  RETURN_IF_ERROR(LoadKernel(found));
  return Output(function, found);
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return Output(mode, CU_MODULE_LAZY_LOADING);
}

// A library needs no context. It takes its memory at once where there is one.
CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  RETURN_IF_ERROR(CheckInitialized());
  if (library == nullptr || image == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUmodule module = nullptr;
  if (CheckContext() == CUDA_SUCCESS) RETURN_IF_ERROR(cuModuleLoadData(&module, image));
  return Output(library, new CUlib_st{module});
}

CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option*, void**,
                               unsigned, CUlibraryOption*, void**, unsigned) {
  RETURN_IF_ERROR(CheckFile(path));
  return cuLibraryLoadData(library, path, nullptr, nullptr, 0, nullptr, nullptr, 0);
}

CUresult cuLibraryUnload(CUlibrary library) {
  RETURN_IF_ERROR(CheckInitialized());
  if (library == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (IsLoaded(library->module)) cuModuleUnload(library->module);
  UnloadKernelsOf(library);
  delete library;
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  RETURN_IF_ERROR(CheckContext());
  if (library == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (!IsLoaded(library->module)) RETURN_IF_ERROR(cuModuleLoadData(&library->module, library));
  return Output(module, library->module);
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  if (library == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return Output(kernel, reinterpret_cast<CUkernel>(KernelNamed(library, name)));
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  const auto found = reinterpret_cast<CUfunction>(kernel);
  CUmodule module = nullptr;
  RETURN_IF_ERROR(cuLibraryGetModule(&module, static_cast<CUlibrary>(OwnerOf(found))));
  RETURN_IF_ERROR(LoadKernel(found));
  return Output(function, found);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
