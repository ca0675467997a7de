#include "tools/simgpu/driver/allocations.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "tools/simgpu/driver/contents.h"
#include "tools/simgpu/driver/context.h"
#include "tools/simgpu/driver/devices.h"

namespace gpuwatch::simgpu {
namespace {

struct Entry {
  Allocation allocation;
  std::function<void()> release;
};

using Entries = std::map<CUdeviceptr, Entry>;

struct Table {
  std::mutex mutex;
  Entries entries;
};

// Starts with the thread's own device, so that it rarely takes another's lock.
Table& NthTable(int n) { return PerDevice<Table>((LikelyDevice() + n) % DeviceCount()); }

void Release(const Entry& entry) {
  ForgetContents(entry.allocation.address, entry.allocation.size);
  entry.release();
}

}  // namespace

void AddAllocation(const Allocation& allocation, std::function<void()> release) {
  auto& table = PerDevice<Table>(allocation.device);
  const std::lock_guard lock(table.mutex);
  table.entries[allocation.address] = {allocation, std::move(release)};
}

std::optional<Allocation> FindAllocation(CUdeviceptr address) {
  for (int n = 0; n < DeviceCount(); ++n) {
    Table& table = NthTable(n);
    const std::lock_guard lock(table.mutex);
    const auto next = table.entries.upper_bound(address);
    if (next == table.entries.begin()) continue;
    const Allocation& allocation = std::prev(next)->second.allocation;
    if (address - allocation.address < allocation.size) return allocation;
  }
  return std::nullopt;
}

CUresult FreeAllocation(CUdeviceptr address, std::initializer_list<Kind> kinds) {
  RETURN_IF_ERROR(CheckInitialized());
  for (int n = 0; n < DeviceCount(); ++n) {
    Table& table = NthTable(n);
    std::unique_lock lock(table.mutex);
    const auto found = table.entries.find(address);
    if (found == table.entries.end()) continue;
    if (std::count(kinds.begin(), kinds.end(), found->second.allocation.kind) == 0) break;
    const auto node = table.entries.extract(found);
    lock.unlock();
    Release(node.mapped());
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_VALUE;
}

void FreeAllocationsOf(CUcontext context) {
  Entries freed;
  auto& table = PerDevice<Table>(context->device);
  std::unique_lock lock(table.mutex);
  for (auto next = table.entries.begin(); next != table.entries.end();) {
    const auto entry = next++;
    if (entry->second.allocation.context == context) freed.insert(table.entries.extract(entry));
  }
  lock.unlock();
  for (const auto& [address, entry] : freed) Release(entry);
}

}  // namespace gpuwatch::simgpu
