#include "tools/simgpu/driver/pool.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "tools/simgpu/driver/devices.h"
#include "tools/simgpu/state/notes.h"

namespace gpuwatch::simgpu {
namespace {

constexpr uint64_t kGrowthStep = 32 * kMiB;

struct Pools {
  CUmemoryPool Add(CUdevice device) {
    return trimmed.emplace_back(new CUmemPoolHandle_st{.device = device});
  }

  std::mutex mutex;
  std::vector<CUmemoryPool> trimmed;
  CUmemoryPool standard = nullptr;
  CUmemoryPool chosen = nullptr;
  CUmemoryPool graphs = nullptr;
};

std::mutex& MutexOf(CUmemoryPool pool) { return PerDevice<Pools>(pool->device).mutex; }

void Trim(CUmemPoolHandle_st& pool, uint64_t keep_bytes) {
  if (keep_bytes >= pool.reserved_bytes) return;
  const uint64_t kept = RoundUp(std::max(keep_bytes, pool.used_bytes), kGrowthStep);
  RefundDevice(pool.device, pool.reserved_bytes - kept);
  pool.reserved_bytes = kept;
}

uint64_t* Counter(CUmemPoolHandle_st& pool, CUmemPool_attribute name) {
  switch (name) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      return &pool.release_threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
      return &pool.reserved_bytes;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
      return &pool.most_reserved_bytes;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      return &pool.used_bytes;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
      return &pool.most_used_bytes;
    default:
      return nullptr;  // a reuse policy; with idle streams they all behave alike
  }
}

CUresult CheckPool(CUmemoryPool pool) {
  RETURN_IF_ERROR(CheckInitialized());
  return pool == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

// Host and managed pools are not simulated.
CUresult CheckOnDevice(const char* call, const CUmemLocation* location, CUmemAllocationType type) {
  if (location == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (location->type != CU_MEM_LOCATION_TYPE_DEVICE || type != CU_MEM_ALLOCATION_TYPE_PINNED) {
    return Refuse(call, CUDA_ERROR_NOT_SUPPORTED);
  }
  return CheckDevice(location->id);
}

}  // namespace

CUresult TakeFromPool(CUmemoryPool pool, uint64_t bytes) {
  const std::lock_guard lock(MutexOf(pool));
  if (pool->destroyed) return CUDA_ERROR_INVALID_VALUE;
  const uint64_t needed = RoundUp(pool->used_bytes + bytes, kGrowthStep);
  if (needed > pool->reserved_bytes) {
    RETURN_IF_ERROR(ChargeDevice(pool->device, needed - pool->reserved_bytes));
    pool->reserved_bytes = needed;
  }
  pool->used_bytes += bytes;
  pool->most_used_bytes = std::max(pool->most_used_bytes, pool->used_bytes);
  pool->most_reserved_bytes = std::max(pool->most_reserved_bytes, pool->reserved_bytes);
  return CUDA_SUCCESS;
}

void GiveToPool(CUmemoryPool pool, uint64_t bytes) {
  const std::lock_guard lock(MutexOf(pool));
  pool->used_bytes -= bytes;
  if (pool->destroyed) Trim(*pool, 0);
}

void TrimPoolsToThreshold(CUdevice device) {
  auto& pools = PerDevice<Pools>(device);
  const std::lock_guard lock(pools.mutex);
  for (CUmemoryPool pool : pools.trimmed) Trim(*pool, pool->release_threshold);
}

CUmemoryPool GraphPool(CUdevice device) {
  auto& pools = PerDevice<Pools>(device);
  const std::lock_guard lock(pools.mutex);
  if (pools.graphs == nullptr) pools.graphs = new CUmemPoolHandle_st{.device = device};
  return pools.graphs;
}

extern "C" {

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  RETURN_IF_ERROR(CheckDevice(device));
  auto& pools = PerDevice<Pools>(device);
  const std::lock_guard lock(pools.mutex);
  if (pools.standard == nullptr) pools.standard = pools.Add(device);
  return Output(pool, pools.standard);
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  RETURN_IF_ERROR(cuDeviceGetDefaultMemPool(pool, device));
  auto& pools = PerDevice<Pools>(device);
  const std::lock_guard lock(pools.mutex);
  if (pools.chosen != nullptr && !pools.chosen->destroyed) *pool = pools.chosen;
  return CUDA_SUCCESS;
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  RETURN_IF_ERROR(CheckPool(pool));
  if (pool->device != device) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(MutexOf(pool));
  PerDevice<Pools>(device).chosen = pool;
  return CUDA_SUCCESS;
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool* pool, CUmemLocation* location,
                                CUmemAllocationType type) {
  RETURN_IF_ERROR(CheckOnDevice(__func__, location, type));
  return cuDeviceGetDefaultMemPool(pool, location->id);
}

CUresult cuMemGetMemPool(CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  RETURN_IF_ERROR(CheckOnDevice(__func__, location, type));
  return cuDeviceGetMemPool(pool, location->id);
}

CUresult cuMemSetMemPool(CUmemLocation* location, CUmemAllocationType type, CUmemoryPool pool) {
  RETURN_IF_ERROR(CheckOnDevice(__func__, location, type));
  return cuDeviceSetMemPool(location->id, pool);
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (pool == nullptr || properties == nullptr) return CUDA_ERROR_INVALID_VALUE;
  RETURN_IF_ERROR(CheckOnDevice(__func__, &properties->location, properties->allocType));
  const CUdevice device = properties->location.id;
  auto& pools = PerDevice<Pools>(device);
  const std::lock_guard lock(pools.mutex);
  return Output(pool, pools.Add(device));
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  RETURN_IF_ERROR(CheckPool(pool));
  auto& pools = PerDevice<Pools>(pool->device);
  const std::lock_guard lock(pools.mutex);
  if (pool == pools.standard || pool->destroyed) return CUDA_ERROR_INVALID_VALUE;
  pool->destroyed = true;
  std::erase(pools.trimmed, pool);
  Trim(*pool, 0);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep_bytes) {
  RETURN_IF_ERROR(CheckPool(pool));
  const std::lock_guard lock(MutexOf(pool));
  Trim(*pool, keep_bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute name, void* value) {
  RETURN_IF_ERROR(CheckPool(pool));
  const std::lock_guard lock(MutexOf(pool));
  const uint64_t* counter = Counter(*pool, name);
  return counter == nullptr ? Output(static_cast<int*>(value), 1)
                            : Output(static_cast<uint64_t*>(value), *counter);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute name, void* value) {
  RETURN_IF_ERROR(CheckPool(pool));
  if (value == nullptr || name == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT ||
      name == CU_MEMPOOL_ATTR_USED_MEM_CURRENT) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const std::lock_guard lock(MutexOf(pool));
  if (uint64_t* counter = Counter(*pool, name)) *counter = *static_cast<uint64_t*>(value);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc*, size_t) {
  return CheckPool(pool);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
