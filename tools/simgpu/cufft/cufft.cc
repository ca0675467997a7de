#include <algorithm>
#include <atomic>
#include <cstdint>

#include "tools/simgpu/client/data_types.h"
#include "tools/simgpu/client/handle.h"
#include "tools/simgpu/client/release.h"
#include "tools/simgpu/generated.h"

namespace gpuwatch::simgpu {
namespace {

enum Status {
  kSuccess = 0,
  kInvalidPlan = 1,
  kAllocFailed = 2,
  kInvalidValue = 4,
  kExecFailed = 6
};
constexpr int kNotSupported = 16;
constexpr size_t kCodeBytes = 8 << 20;
constexpr int kVersion = kCuda12 ? 11900 : 12900;

struct Plan : Handle {
  bool caller_has_work_area;
};

// A plan's handle is an int, so it is an index here. PyTorch keeps up to 4,096 for each GPU.
constexpr int kMaxPlans = 1 << 16;
constinit std::atomic<Plan*> plans[kMaxPlans] = {};

Plan* Find(int handle) { return handle > 0 && handle < kMaxPlans ? plans[handle].load() : nullptr; }

template <typename Action>
Status WithPlan(int handle, Action action) {
  Plan* plan = Find(handle);
  if (plan == nullptr) return kInvalidPlan;
  action(*plan);
  return kSuccess;
}

int64_t LargestPrimeFactor(int64_t number) {
  for (int64_t factor = 2; factor * factor <= number;) {
    number % factor == 0 ? number /= factor : ++factor;
  }
  return number;
}

// How many times the work area must hold the data, as measured on an H100.
size_t CopiesFor(int64_t length, bool is_real) {
  const int64_t factor = LargestPrimeFactor(length);
  // Bluestein's method works in two buffers of twice the length.
  if (factor > 127 && length > 4096) return is_real ? 5 : 4;
  // One kernel does the whole of a short transform, in shared memory.
  if (is_real ? length <= 4096 && factor <= 5 : length <= 16384 && factor <= 17) return 0;
  return is_real && length % 2 == 1 ? 2 : 1;
}

}  // namespace

int NotSupported() { return kNotSupported; }

extern "C" {

Status cufftGetVersion(int* version) {
  if (version == nullptr) return kInvalidValue;
  *version = kVersion;
  return kSuccess;
}

Status cufftCreate(int* handle) {
  Plan* plan = nullptr;
  if (handle == nullptr) return kInvalidValue;
  if (!Create(&plan)) return kAllocFailed;
  for (*handle = 1; *handle < kMaxPlans; ++*handle) {
    Plan* none = nullptr;
    if (plans[*handle].compare_exchange_strong(none, plan)) return kSuccess;
  }
  free(plan);
  return kAllocFailed;
}

Status cufftDestroy(int handle) {
  return WithPlan(handle, [handle](Plan& plan) {
    plans[handle] = nullptr;
    if (plan.memory != 0) CloseHandle(plan);
    free(&plan);
  });
}

Status cufftSetAutoAllocation(int handle, int automatic) {
  return WithPlan(handle, [automatic](Plan& plan) { plan.caller_has_work_area = automatic == 0; });
}

Status cufftSetStream(int handle, CUstream stream) {
  return WithPlan(handle, [stream](Plan& plan) { plan.stream = stream; });
}

Status cufftSetWorkArea(int handle) { return Find(handle) == nullptr ? kInvalidPlan : kSuccess; }

Status cufftXtMakePlanMany(int handle, int rank, const int64_t* lengths, const int64_t*, int64_t,
                           int64_t, cudaDataType input, const int64_t*, int64_t, int64_t,
                           cudaDataType output, int64_t batch, size_t* work_bytes) {
  Plan* plan = Find(handle);
  if (plan == nullptr) return kInvalidPlan;
  if (lengths == nullptr || work_bytes == nullptr) return kInvalidValue;
  // A real signal's spectrum has half as many elements, each twice the size.
  *work_bytes = batch * std::min(ElementBytes(input), ElementBytes(output));
  const bool is_real = ElementBytes(input) != ElementBytes(output);
  size_t copies = 0;
  for (int i = 0; i < rank; ++i) {
    *work_bytes *= lengths[i];
    copies = std::max(copies, CopiesFor(lengths[i], is_real));
  }
  *work_bytes *= copies;
  if (LoadCode(kCodeBytes) != CUDA_SUCCESS) return kAllocFailed;
  if (plan->caller_has_work_area || copies == 0) return kSuccess;
  return OpenHandle(*plan, *work_bytes) == CUDA_SUCCESS ? kSuccess : kAllocFailed;
}

Status cufftXtExec(int handle) {
  const Plan* plan = Find(handle);
  if (plan == nullptr) return kInvalidPlan;
  return LaunchKernel(plan->stream) == CUDA_SUCCESS ? kSuccess : kExecFailed;
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
