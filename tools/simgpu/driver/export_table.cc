#include <dlfcn.h>

#include <cstring>

#include "tools/simgpu/driver/common.h"
#include "tools/simgpu/driver/private_table.h"
#include "tools/simgpu/state/notes.h"

namespace gpuwatch::simgpu {

// NVIDIA's private tables are not imitated, so a library with its own runtime stops here.
extern "C" CUresult cuGetExportTable(const void** table, const CUuuid* id) {
  static constexpr PrivateTable kOurs = {PrimaryContextOf};
  if (id != nullptr && memcmp(id, &PrivateTable::kId, sizeof(*id)) == 0)
    return Output(table, &kOurs);
  if (table != nullptr) *table = nullptr;
  // These go on without it. torch.profiler starts CUPTI even for CPU activities, and NVRTC asks
  // whenever it compiles.
  Dl_info caller{};
  const bool optional = dladdr(__builtin_return_address(0), &caller) != 0 &&
                        caller.dli_fname != nullptr &&
                        (strstr(caller.dli_fname, "libcupti.so") != nullptr ||
                         strstr(caller.dli_fname, "libnvrtc.so") != nullptr);
  return optional ? CUDA_ERROR_NOT_SUPPORTED : Refuse(__func__, CUDA_ERROR_NOT_SUPPORTED);
}

}  // namespace gpuwatch::simgpu
