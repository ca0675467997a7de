#include "tools/simgpu/values/lifetimes.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tools/simgpu/values/trial.h"
#include "tools/simgpu/values/twins.h"

namespace gpuwatch::simgpu::values {
namespace {

using pytorch::Storage;

constexpr size_t kLeastBytes = 128 << 10;

struct Block {
  Reads reads;
  int at_moment = -1;  // its index there
};

struct Lifetimes {
  // PyTorch doesn't say when a storage is freed, so they are all looked at, but only when the
  // total might be a new peak.
  void Sweep(std::vector<Storage*>& freed) {
    std::erase_if(blocks, [&](const auto& entry) {
      const auto& [storage, block] = entry;
      if (static_cast<int64_t>(storage->address()) == block.reads.address) return false;
      bytes -= block.reads.bytes;
      freed.push_back(storage);
      return true;
    });
  }

  void MakeThisTheMoment() {
    moment_time = time;
    at_moment.clear();
    for (auto& [storage, block] : blocks) {
      block.at_moment = static_cast<int>(at_moment.size());
      at_moment.push_back(block.reads);
    }
  }

  std::mutex mutex;
  std::unordered_map<Storage*, Block> blocks;  // each with a weak reference
  int64_t time = 0;
  int64_t bytes = 0;  // with those that were freed since the last sweep
  int64_t peak = 0;
  int64_t moment_bytes = 0;
  int64_t moment_time = 0;
  std::vector<Reads> at_moment;
};

// Never destroyed: operators run until the process is gone.
Lifetimes& TheLifetimes() {
  static auto* const kLifetimes = new Lifetimes;
  return *kLifetimes;
}

// Operators that others call are part of those.
constinit thread_local int depth = 0;

template <typename Visit>
void ForEachBlock(const pytorch::Value& value, const Visit& visit) {
  ForEachTensor(value, [&](const pytorch::Tensor& tensor) {
    Storage* storage = tensor.storage();
    if (IsOnGpu(tensor) && storage->bytes() >= kLeastBytes && storage->address() != 0) {
      visit(storage);
    }
  });
}

}  // namespace

void NoteArguments(const Operator& op, std::span<const pytorch::Value> arguments) {
  if (!op.Works()) return;
  const bool is_outermost = depth++ == 0;
  static constinit thread_local std::vector<Storage*> read;
  read.clear();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (i < op.parameters.size() && (op.parameters[i].written || !op.parameters[i].read)) continue;
    ForEachBlock(arguments[i], [&](Storage* storage) { read.push_back(storage); });
  }
  // It takes Python's lock, so it is called without ours.
  const auto find_line = gpuwatchTrial.find_line;
  const int64_t line = !read.empty() && find_line != nullptr ? find_line() : 0;

  Lifetimes& all = TheLifetimes();
  const std::lock_guard lock(all.mutex);
  if (is_outermost) ++all.time;
  for (Storage* storage : read) {
    const auto found = all.blocks.find(storage);
    if (found == all.blocks.end()) continue;
    Block& block = found->second;
    block.reads.before = all.time;
    block.reads.line = line;
    if (block.at_moment >= 0) all.at_moment[std::exchange(block.at_moment, -1)].after = all.time;
  }
}

bool NoteResults(const Operator& op, std::span<const pytorch::Value> results) {
  if (op.Works()) depth = std::max(depth - 1, 0);
  if (op.kind == Operator::Kind::kIgnored) return false;
  // Dropping a storage may take Python's lock, so that is done last, without ours.
  struct Freed {
    ~Freed() { std::ranges::for_each(storages, &Storage::DropWeakReference); }
    std::vector<Storage*> storages;
  } freed;
  Lifetimes& all = TheLifetimes();
  const std::lock_guard lock(all.mutex);
  const int64_t bytes_before = all.bytes;
  for (const pytorch::Value& result : results) {
    ForEachBlock(result, [&](Storage* storage) {
      const auto address = static_cast<int64_t>(storage->address());
      const auto [entry, is_new] = all.blocks.try_emplace(storage);
      Reads& reads = entry->second.reads;
      if (is_new) storage->AddWeakReference();
      if (reads.address == address) return;
      all.bytes += static_cast<int64_t>(storage->bytes()) - reads.bytes;
      entry->second = {{address, static_cast<int64_t>(storage->bytes()), all.time}};
    });
  }
  // A peak that is hardly higher would come later, and so show less of what is read after it.
  const int64_t census_at = gpuwatchTrial.census_at_bytes;
  const int64_t worth_a_look = census_at > 0 ? census_at : all.moment_bytes / 100 * 101 + 1;
  if (all.bytes <= bytes_before || all.bytes < std::min(worth_a_look, all.peak)) return false;
  all.Sweep(freed.storages);
  all.peak = std::max(all.peak, all.bytes);
  if (all.bytes < worth_a_look) return false;
  all.moment_bytes = all.bytes;
  all.MakeThisTheMoment();
  if (census_at > 0) {
    gpuwatchTrial.census_at_bytes = INT64_MAX;
    gpuwatchTrial.find_line = nullptr;
  }
  return census_at > 0;
}

const Moment* gpuwatchMoment() {
  static Moment moment;
  static auto& blocks = *new std::vector<Reads>;
  Lifetimes& all = TheLifetimes();
  const std::lock_guard lock(all.mutex);
  blocks = all.at_moment;
  moment = {all.moment_time, all.time, all.peak, std::ssize(blocks), blocks.data()};
  return &moment;
}

}  // namespace gpuwatch::simgpu::values
