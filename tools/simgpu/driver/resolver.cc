#include <cstring>

#include "tools/simgpu/driver/common.h"
#include "tools/simgpu/generated.h"
#include "tools/simgpu/state/identity.h"
#include "tools/simgpu/status_text.h"

#undef cuGetProcAddress

namespace gpuwatch::simgpu {

int NotSupported() { return CUDA_ERROR_NOT_SUPPORTED; }

extern "C" {

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* query_result) {
  if (function != nullptr) *function = nullptr;
  if (query_result != nullptr) *query_result = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  // NVIDIA's libraries probe with the empty name, at times with no output.
  if (name != nullptr && *name == '\0') return CUDA_ERROR_NOT_FOUND;
  if (name == nullptr || function == nullptr || version > kCudaVersion ||
      flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    return CUDA_ERROR_INVALID_VALUE;
  }

  bool known = false;
  for (const EntryPoint* entry = kEntryPoints; entry->name != nullptr; ++entry) {
    if (strcmp(entry->name, name) != 0) continue;
    known = true;
    const bool fits_flags =
        !entry->per_thread_stream || flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    if (entry->version <= version && fits_flags)
      *function = reinterpret_cast<void*>(entry->function);
  }
  if (query_result != nullptr && known) {
    *query_result = *function == nullptr ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                                         : CU_GET_PROC_ADDRESS_SUCCESS;
  }
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  RETURN_IF_ERROR(cuGetProcAddress_v2(name, function, version, flags, nullptr));
  return *function == nullptr ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  RETURN_IF_ERROR(Output(name, StatusName(error)));
  return *name == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  const char* known = StatusText(error);
  return known == nullptr ? cuGetErrorName(error, text) : Output(text, known);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
