#include "tools/simgpu/values/operands.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "tools/simgpu/values/trial.h"
#include "tools/simgpu/values/twins.h"

namespace gpuwatch::simgpu::values {
namespace {

constinit std::atomic<HostBytesIn> host_bytes_in = nullptr;
constinit thread_local int depth = 0;
constinit thread_local bool used_host = false;
constinit thread_local std::vector<uintptr_t> addresses;

void CountHostBytes(const Operator& op, const pytorch::Tensor& tensor) {
  const pytorch::Storage& storage = *tensor.storage();
  const size_t left = storage.address() + storage.bytes() - tensor.address();
  const size_t item = pytorch::ItemBytes(tensor.dtype());
  const size_t bytes = item == 0 ? left : std::min<size_t>(left, tensor.count() * item);
  const size_t on_host = host_bytes_in.load()(tensor.address(), bytes);
  used_host |= on_host > 0;
  std::atomic_ref(op.multiplies ? gpuwatchTrial.host_bytes_multiplied
                                : gpuwatchTrial.host_bytes_streamed) +=
      static_cast<int64_t>(on_host);
}

bool HasMemory(const pytorch::Tensor& tensor) {
  return IsOnGpu(tensor) && tensor.storage()->address() != 0 && tensor.count() > 0;
}

}  // namespace

void FollowOperands(HostBytesIn ask) { host_bytes_in = ask; }

void EnterOperator(const Operator& op, std::span<const pytorch::Value> arguments) {
  if (host_bytes_in.load(std::memory_order_relaxed) == nullptr || !op.Works() || depth++ > 0)
    return;
  for (size_t i = 0; i < arguments.size(); ++i) {
    // A tensor that is only written may yet be resized, and is counted as a result.
    if (i < op.parameters.size() && !op.parameters[i].read) continue;
    ForEachTensor(arguments[i], [&](const pytorch::Tensor& tensor) {
      if (!HasMemory(tensor)) return;
      addresses.push_back(tensor.address());
      CountHostBytes(op, tensor);
    });
  }
}

bool LeaveOperator(const Operator& op, std::span<const pytorch::Value> results) {
  if (depth == 0 || !op.Works() || --depth > 0) return false;
  addresses.clear();
  for (const pytorch::Value& result : results) {
    ForEachTensor(result, [&](const pytorch::Tensor& tensor) {
      if (HasMemory(tensor)) CountHostBytes(op, tensor);
    });
  }
  return std::exchange(used_host, false);
}

std::span<const uintptr_t> OperandAddresses() { return addresses; }

}  // namespace gpuwatch::simgpu::values
