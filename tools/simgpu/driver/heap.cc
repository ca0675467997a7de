#include "tools/simgpu/driver/heap.h"

#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "tools/simgpu/driver/address_space.h"
#include "tools/simgpu/driver/context.h"
#include "tools/simgpu/driver/devices.h"

namespace gpuwatch::simgpu {
namespace {

constexpr size_t kLargestShared = kMiB;

// Freed ranges of addresses, kept for reuse: mmap and munmap take a lock that all threads share.
class SpareRanges {
 public:
  CUresult Take(size_t size, CUdeviceptr& address) {
    const std::lock_guard lock(mutex_);
    const auto spare = by_size_.extract(size);
    if (spare.empty()) return ReserveAddresses(size, kGranule, address);
    address = spare.mapped();
    return CUDA_SUCCESS;
  }

  void Give(CUdeviceptr address, size_t size) {
    const std::lock_guard lock(mutex_);
    by_size_.emplace(size, address);
    if (by_size_.size() <= kMaxRanges) return;
    const auto largest = by_size_.extract(std::prev(by_size_.end()));
    ReleaseAddresses(largest.mapped(), largest.key());
  }

 private:
  static constexpr size_t kMaxRanges = 32;

  std::mutex mutex_;
  std::multimap<size_t, CUdeviceptr> by_size_;
};

CUresult TakeGranules(CUdevice device, size_t size, CUdeviceptr& address) {
  RETURN_IF_ERROR(ChargeDevice(device, size));
  const CUresult result = PerDevice<SpareRanges>(device).Take(size, address);
  if (result != CUDA_SUCCESS) RefundDevice(device, size);
  return result;
}

void GiveGranules(CUdevice device, CUdeviceptr address, size_t size) {
  PerDevice<SpareRanges>(device).Give(address, size);
  RefundDevice(device, size);
}

// Best fit over the gaps in partly used granules.
class SharedGranules {
 public:
  CUresult Take(CUdevice device, size_t size, CUdeviceptr& address) {
    const std::lock_guard lock(mutex_);
    size_t gap = kGranule;
    if (const auto fit = by_size_.lower_bound({size, 0}); fit != by_size_.end()) {
      address = fit->second;
      gap = RemoveGap(address);
    } else {
      RETURN_IF_ERROR(TakeGranules(device, kGranule, address));
    }
    if (gap > size) AddGap(address + size, gap - size);
    return CUDA_SUCCESS;
  }

  void Give(CUdevice device, CUdeviceptr address, size_t size) {
    const std::lock_guard lock(mutex_);
    const CUdeviceptr end = address + size;
    if (end % kGranule != 0 && by_address_.contains(end)) size += RemoveGap(end);
    const auto next = by_address_.lower_bound(address);
    if (address % kGranule != 0 && next != by_address_.begin()) {
      if (const auto [start, gap] = *std::prev(next); start + gap == address) {
        address = start;
        size += RemoveGap(start);
      }
    }
    if (size == kGranule) {
      GiveGranules(device, address, size);
    } else {
      AddGap(address, size);
    }
  }

 private:
  void AddGap(CUdeviceptr address, size_t size) {
    by_address_.emplace(address, size);
    by_size_.emplace(size, address);
  }

  size_t RemoveGap(CUdeviceptr address) {
    const size_t size = by_address_.extract(address).mapped();
    by_size_.erase({size, address});
    return size;
  }

  std::mutex mutex_;
  std::map<CUdeviceptr, size_t> by_address_;
  std::set<std::pair<size_t, CUdeviceptr>> by_size_;
};

}  // namespace

CUresult AllocateOnDevice(size_t size, Kind kind, CUdeviceptr& address) {
  CUcontext context = nullptr;
  RETURN_IF_ERROR(CurrentContext(context));
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (size >= kImpossibleSize) return CUDA_ERROR_OUT_OF_MEMORY;

  const CUdevice device = context->device;
  const bool shared = size <= kLargestShared;
  const size_t taken = RoundUp(size, shared ? kAllocationAlignment : kGranule);
  RETURN_IF_ERROR(shared ? PerDevice<SharedGranules>(device).Take(device, taken, address)
                         : TakeGranules(device, taken, address));
  AddAllocation({address, size, kind, device, context}, [device, shared, address, taken] {
    if (shared) {
      PerDevice<SharedGranules>(device).Give(device, address, taken);
    } else {
      GiveGranules(device, address, taken);
    }
  });
  return CUDA_SUCCESS;
}

}  // namespace gpuwatch::simgpu
