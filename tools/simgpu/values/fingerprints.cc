#include "tools/simgpu/values/fingerprints.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <optional>
#include <vector>

#include "interpose/base/hash.h"
#include "tools/simgpu/values/interface.h"
#include "tools/simgpu/values/prints.h"
#include "tools/simgpu/values/trial.h"
#include "tools/simgpu/values/twins.h"

namespace gpuwatch::simgpu::values {
namespace {

using pytorch::Storage;
using pytorch::Tensor;
using pytorch::Value;

uint64_t FingerprintOf(const Tensor& tensor) {
  Hash hash;
  hash.Add(Prints::All().ContentOf(tensor), static_cast<uint32_t>(tensor.dtype()));
  for (const int64_t size : tensor.sizes()) hash.Add(size);
  return hash.value();
}

uint64_t HashOf(const Value& value) {  // NOLINT(misc-no-recursion)
  if (const Tensor* tensor = value.tensor()) return FingerprintOf(*tensor);
  if (!value.is_list()) return Hash().AddBytes(value.PlainBytes()).value();
  Hash hash;
  for (const Value& element : value.list()) hash.Add(HashOf(element));
  return hash.value();
}

// The state of the generator, if the operator is about to draw from it.
uint64_t ChanceIn(const Operator& op, std::span<const Value> arguments, const Tensor* on_gpu) {
  Value generator;
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    if (op.parameters[i].generator) generator = arguments[i];
    if (op.parameters[i].name.starts_with("dropout") && arguments[i].payload == 0) return 0;
  }
  // The CPU's generator isn't read, so there no draw is taken to repeat another.
  static constinit std::atomic<uint64_t> draws = 0;
  const auto state = pytorch::GpuGeneratorState(generator, on_gpu, arguments);
  return state ? Hash().AddRecord(*state).value() : ++draws;
}

Print PrintOfCopy(const Tensor& from, const Tensor& to) {
  if (to.dtype() == from.dtype() && to.count() == from.count()) return Prints::All().CopyOf(from);
  Hash hash;
  hash.Add(FingerprintOf(from), static_cast<uint32_t>(to.dtype()));
  for (const int64_t size : to.sizes()) hash.Add(size);
  return {hash.value()};
}

// The only part of a join that isn't empty, as when a cache gets its first keys. Otherwise null.
const Tensor* OnlyPart(const Operator& op, std::span<const Value> arguments) {
  const Tensor* only = nullptr;
  int count = 0;
  bool is_cast = false;
  if (!op.joins) return nullptr;
  ForEachTensor(arguments[0], [&](const Tensor& part) {
    is_cast |= only != nullptr && only->dtype() != part.dtype();
    if (only == nullptr || part.count() > 0) only = &part;
    count += static_cast<int>(part.count() > 0);
  });
  return count == 1 && !is_cast ? only : nullptr;
}

// Batch normalisation only reads its running statistics when it predicts, and only updates them
// when it trains. Its backward pass adds nothing to that.
bool IsStatistic(const Operator& op, size_t index) {
  return index < op.parameters.size() && op.parameters[index].name.starts_with("running_");
}

// Nothing for a backward pass.
std::optional<bool> IsTraining(const Operator& op, std::span<const Value> arguments) {
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    if (op.parameters[i].name == "training") return (arguments[i].payload & 0xff) != 0;
  }
  return std::nullopt;
}

uint64_t HashOfCall(const Operator& op, std::span<const Value> arguments, const Tensor* on_gpu) {
  static constinit thread_local std::vector<uint64_t> hashes;
  hashes.clear();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (IsStatistic(op, i) && IsTraining(op, arguments) != false) continue;
    if (i >= op.parameters.size() || (op.parameters[i].read && !op.parameters[i].incidental)) {
      hashes.push_back(HashOf(arguments[i]));
    }
  }
  // The backward pass adds two gradients in whichever order they come.
  if (op.commutes && (arguments.size() == 2 || arguments[2].payload == 1)) {
    std::sort(hashes.begin(), hashes.begin() + 2);
  }
  Hash hash;
  for (const uint64_t one : hashes) hash.Add(one);
  return hash.Add(op.identity).Add(op.draws ? ChanceIn(op, arguments, on_gpu) : 0).value();
}

// An operator that is running. Those that it calls come after it on the stack.
struct Running {
  uint64_t hash = 0;  // 0 if its results are left as those operators made them
  bool works = false;
  Print copy = {};  // if it only copies
  size_t first_write = 0;
};
struct PendingWrite {
  Storage* storage;  // with a weak reference
  Print print;
};
constinit thread_local std::vector<Running> running;
constinit thread_local std::vector<PendingWrite> writes;
constinit thread_local int working = 0;
// A hook on saved tensors may copy an operator's result to the host before the operator returns,
// and so before the result has its fingerprint. Both storages have a weak reference.
constinit thread_local std::vector<std::pair<Storage*, Storage*>> early_copies;
// Checkpointing stops its second run by throwing from the last operator, once that has saved its
// results. We never see those, so they get their fingerprints when the backward pass reads them.
constinit thread_local uint64_t cut_short = 0;

// `place` is that in a list. An operator's several results are told apart by their types and sizes.
Print PrintOfResult(const Running& call, const Tensor& result, uint32_t place) {
  if (call.copy.value != 0) return call.copy;
  return {Hash().Add(call.hash, place).Add(static_cast<uint64_t>(result.dtype())).value()};
}

void NoteEarlyCopy(const Tensor& from, const Tensor& to) {
  if (!IsOnGpu(from) || IsOnGpu(to) || !Mirrors(from, to)) return;
  from.storage()->AddWeakReference();
  to.storage()->AddWeakReference();
  early_copies.emplace_back(from.storage(), to.storage());
}

void NameEarlyCopies() {
  for (const auto& [from, to] : std::exchange(early_copies, {})) {
    const Print print = Prints::All().Find(from);
    if (print.value != 0 && to->address() != 0) Prints::All().Set(to, print);
    from->DropWeakReference();
    to->DropWeakReference();
  }
}

void NameLostResults(std::span<const Value> arguments) {
  const Running call = {.hash = cut_short};
  Prints& prints = Prints::All();
  for (const Value& argument : arguments) {
    ForEachTensor(argument, [&](const Tensor& tensor) {
      if (!IsOnGpu(tensor) || tensor.count() == 0 || prints.Find(tensor.storage()).value != 0)
        return;
      prints.Set(tensor.storage(), prints.AfterWrite(tensor, PrintOfResult(call, tensor, 0)));
      cut_short = 0;
    });
  }
}

}  // namespace

bool IsWithinOperator() { return working > 0; }

uint64_t FingerprintArguments(const Operator& op, std::span<const Value> arguments) {
  Prints& prints = Prints::All();
  Running& call = running.emplace_back(Running{.first_write = writes.size()});
  const Tensor* on_gpu = nullptr;
  bool follows = false;
  bool is_wrapped = false;
  bool is_sparse = false;
  for (const Value& argument : arguments) {
    follows |= argument.is_gpu_device();
    ForEachTensor(argument, [&](const Tensor& tensor) {
      if (IsOnGpu(tensor)) on_gpu = &tensor;
      follows = follows || prints.Follows(tensor);
      is_sparse |= tensor.storage() == nullptr;
      is_wrapped |= IsOnGpu(tensor) && tensor.storage()->address() == 0 && tensor.count() > 0;
    });
  }
  // A subclass that wraps other tensors does its work by operators on those.
  if (!follows || is_wrapped) return 0;
  if (op.reads_number) return working == 0 ? FingerprintOf(*arguments[0].tensor()) : 0;
  call.works = op.Works();
  if (call.works && is_sparse) gpuwatchTrial.unseen_kernels = 1;
  // On the CPU, an operator with no kernel for CUDA may still compute.
  if (!call.works && (on_gpu != nullptr || op.kind != Operator::Kind::kIgnored)) return 0;
  if (cut_short != 0 && call.works && working == 0) NameLostResults(arguments);
  if (op.copies && working > 0) NoteEarlyCopy(*arguments[1].tensor(), *arguments[0].tensor());
  working += static_cast<int>(call.works);
  if (op.copies) call.copy = PrintOfCopy(*arguments[1].tensor(), *arguments[0].tensor());
  if (const Tensor* part = OnlyPart(op, arguments)) call.copy = prints.CopyOf(*part);
  call.hash = call.copy.value != 0 ? call.copy.value : HashOfCall(op, arguments, on_gpu);
  uint32_t place = 0;
  for (size_t i = 0; call.works && i < arguments.size(); ++i) {
    // An `out` argument may yet be resized, and is among the results.
    if (!op.communicates && (!op.parameters[i].written || (i > 0 && !op.parameters[i].read)))
      continue;
    if (IsStatistic(op, i) && IsTraining(op, arguments) != true) continue;
    ForEachTensor(arguments[i], [&](const Tensor& tensor) {
      if (tensor.storage() == nullptr || tensor.count() == 0) return;
      // What is changed in place is the first result, as it is for the operator's plain form.
      const uint32_t number = i == 0 ? place++ : ~place++;
      Print print = PrintOfResult(call, tensor, number);
      if (IsStatistic(op, i))
        print = {Hash().Add(print.value).Add(prints.ContentOf(tensor)).value()};
      writes.push_back({tensor.storage(), prints.AfterWrite(tensor, print)});
      tensor.storage()->AddWeakReference();
    });
  }
  return op.kind == Operator::Kind::kCompares && working == 1 ? call.hash : 0;
}

void FingerprintResults(std::span<const Value> results) {
  if (running.empty()) return;
  const Running call = std::move(running.back());
  running.pop_back();
  working -= static_cast<int>(call.works);
  Prints& prints = Prints::All();
  const std::span written = std::span(writes).subspan(call.first_write);
  if (results.empty() && call.works && std::uncaught_exceptions() > 0) cut_short = call.hash;
  for (const Value& result : call.hash == 0 ? std::span<const Value>() : results) {
    uint32_t place = 0;
    ForEachTensor(result, [&](const Tensor& tensor) {
      const Print print = PrintOfResult(call, tensor, place++);
      Storage* storage = tensor.storage();
      if (storage == nullptr || storage->address() == 0 ||
          (!call.works && prints.Follows(tensor)) ||
          std::ranges::count(written, storage, &PendingWrite::storage) > 0) {
        return;
      }
      prints.Set(storage, prints.AfterWrite(tensor, print));
    });
  }
  // Several parts of one storage may be written, as the weights in a flat buffer are.
  for (size_t i = 0; i < written.size(); ++i) {
    Print print = written[i].print;
    if (i > 0 && written[i - 1].storage == written[i].storage) {
      const uint64_t both = Hash().Add(written[i - 1].print.value).Add(print.value).value();
      written[i].print = print = {both};
    }
    prints.Set(written[i].storage, print);
  }
  for (const PendingWrite& write : written) write.storage->DropWeakReference();
  writes.resize(call.first_write);
  if (working == 0 && !early_copies.empty()) NameEarlyCopies();
}

uint64_t gpuwatchFingerprint(const Tensor* const* tensors, int64_t count) {
  if (gpuwatchStartTensorValues() == nullptr) return 0;
  Hash hash;
  bool follows = false;
  for (const Tensor* tensor : std::span(tensors, count)) {
    follows = follows || Prints::All().Follows(*tensor);
  }
  for (const Tensor* tensor : std::span(tensors, follows ? count : 0))
    hash.Add(FingerprintOf(*tensor));
  return follows ? hash.value() : 0;
}

void gpuwatchFingerprintHollow(const Tensor* const* tensors, int64_t count) {
  static constinit std::atomic<uint64_t> fills = 0;
  // Weights are often made before CUDA starts.
  if (gpuwatchStartTensorValues() == nullptr) return;
  Prints& prints = Prints::All();
  const Tensor& weight = *tensors[0];
  const auto of_sources = [&] {
    Hash hash;
    hash.Add(count == 1 ? ++fills : 0);
    for (const Tensor* one : std::span(tensors + 1, count - 1)) hash.Add(FingerprintOf(*one));
    return Print{hash.value()};
  };
  const Print written = count == 2 ? PrintOfCopy(*tensors[1], weight) : of_sources();
  prints.Set(weight.storage(), prints.AfterWrite(weight, written));
}

}  // namespace gpuwatch::simgpu::values
