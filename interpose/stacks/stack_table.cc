#include "interpose/stacks/stack_table.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "interpose/base/hash.h"
#include "interpose/loader/next.h"
#include "interpose/stacks/clients.h"

namespace gpuwatch {

using capture::Node;
using capture::StackId;
using capture::TextId;

StackTable::StackTable(capture::Store& store)
    : store_(store), text_(store, store.header().text), nodes_(store, store.header().nodes) {
  // Entry 0 of each table stands for "none".
  (void)(text_.Append('\0') && nodes_.Append({}));
}

TextId StackTable::Intern(std::string_view text) {
  const Lock lock(mutex_);
  return AddText(text);
}

TextId StackTable::AddText(std::string_view text) {
  if (text.empty()) return 0;
  const uint64_t key = Hash().AddBytes(text).value();
  if (const TextId* known = text_ids_.Find(key)) return *known;
  const TextId id = text_.size();
  if (id + text.size() >= capture::kMaxText) {
    store_.SetFlag(capture::kMergedSites);
    return 0;
  }
  for (const char c : text) {
    if (!text_.Append(c)) return 0;
  }
  TextId* slot = text_ids_.Insert(key);
  return slot && text_.Append('\0') ? *slot = id : 0;
}

StackId StackTable::AddNode(const Node& node) {
  const uint64_t key = Hash().AddRecord(node).value();
  if (const StackId* known = node_ids_.Find(key)) return *known;
  const StackId id = nodes_.size();
  if (id >= capture::kMaxNodes) {
    store_.SetFlag(capture::kMergedSites);
    return node.parent;
  }
  StackId* slot = node_ids_.Insert(key);
  if (!slot) store_.Fault("can't record a stack", ENOMEM);
  return slot && nodes_.Append(node) ? *slot = id : 0;
}

uint32_t StackTable::Recall(uint64_t fingerprint) const {
  for (size_t way = 0; way < kWays; ++way) {
    const uint64_t entry = cache_[fingerprint % kCacheSize ^ way].load(std::memory_order_acquire);
    if ((entry ^ fingerprint) >> kValueBits == 0) return entry & ((1 << kValueBits) - 1);
  }
  return 0;
}

// The newest goes first, and the oldest of its set is forgotten.
uint32_t StackTable::Remember(uint64_t fingerprint, StackId id, uint8_t note) {
  const uint32_t value = id | note << kIdBits;
  uint64_t entry = fingerprint >> kValueBits << kValueBits | value;
  for (size_t way = 0; way < kWays && entry != 0; ++way) {
    entry = cache_[fingerprint % kCacheSize ^ way].exchange(entry);
  }
  return value;
}

void StackTable::DetectPython() {
  if (store_.header().python_version != 0) return;
  const uint64_t loaded = ModulesEverLoaded();
  if (loaded == modules_without_python_) return;
  const auto interpreter = Python::FindInterpreter();
  if (!interpreter) {
    modules_without_python_ = loaded;
    return;
  }
  const Lock lock(mutex_);
  if (!python_.version().empty()) return;
  python_.Attach(*interpreter);
  store_.header().python_version = AddText(python_.version());
  if (!python_.readable()) store_.SetFlag(capture::kUnknownPython);
}

PythonStack StackTable::InternPython() {
  const uint64_t fingerprint = python_.readable() ? python_.Fingerprint() : 0;
  if (fingerprint == 0) return {};
  uint32_t value = Recall(fingerprint);
  if (value == 0) value = AddPython(fingerprint);
  return {value & ((1 << kIdBits) - 1), static_cast<uint8_t>(value >> kIdBits)};
}

StackId StackTable::Outside(StackId stack, std::string_view part) {
  const Lock lock(mutex_);
  StackId* known = stack != 0 && store_.ok() ? outside_.Insert(stack) : nullptr;
  if (!known || *known != 0) return known ? *known : stack;
  for (*known = stack; nodes_[*known].parent != 0; *known = nodes_[*known].parent) {
    size_t size = 0;
    for (TextId at = nodes_[*known].file; size < sizeof(file_) && text_[at] != '\0'; ++at) {
      file_[size++] = text_[at];
    }
    if (!Contains({file_, size}, part)) break;
  }
  return *known;
}

bool StackTable::HasRoomForCallee(StackId caller, std::string_view file,
                                  std::string_view function) {
  const uint64_t key = Hash().Add(caller).AddBytes(file).AddBytes(function).value();
  if (callees_.Find(key)) return true;
  uint32_t* count = callee_counts_.Insert(uint64_t{caller} + 1);
  if (!count || *count == capture::kMaxCallees) return false;
  ++*count;
  return callees_.Insert(key) != nullptr;
}

uint32_t StackTable::AddPython(uint64_t fingerprint) {
  const Lock lock(mutex_);
  auto frames = python_.Read(frames_);
  if (frames.size() > capture::kMaxFrames) {
    store_.SetFlag(capture::kCutStacks);
    frames = frames.first(capture::kMaxFrames);
  }
  StackId id = 0;
  uint8_t inside = 0;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const auto file = python_.File(*frame, file_);
    const auto function = python_.Function(*frame, name_);
    inside |= InsideOf(file, function);
    if (!HasRoomForCallee(id, file, function)) {
      store_.SetFlag(capture::kMergedCode);
      id = AddNode({.parent = id, .file = AddText("<merged>"), .function = AddText("<merged>")});
      continue;
    }
    Node node = {.parent = id, .file = AddText(file), .function = AddText(function)};
    node.qualified_name = AddText(python_.QualifiedName(*frame, name_));
    // By line, not by instruction: one call's instruction changes as CPython specialises it.
    node.line = python_.Line(*frame, lines_);
    id = AddNode(node);
  }
  return Remember(fingerprint, id, inside);
}

NativeStackId StackTable::InternNative(std::span<void* const> addresses, bool under_python) {
  if (under_python) {
    const auto end = std::ranges::find_if(addresses, [&](void* at) { return python_.Holds(at); });
    addresses = addresses.first(end - addresses.begin());
  }
  if (addresses.empty()) return {};
  Hash hash;
  hash.Add(UnloadEpoch());
  for (const void* address : addresses) hash.Add(address);
  uint32_t value = Recall(hash.value());
  if (value == 0) value = AddNative(hash.value(), addresses);
  return {value & ((1 << kIdBits) - 1), static_cast<capture::Client>(value >> kIdBits)};
}

Node StackTable::NodeOf(const Module& module) {
  static_assert(sizeof(file_) >= PATH_MAX);
  const char* path = module.path()[0] ? module.path() : "/proc/self/exe";
  if (path != module.path() || path[0] != '/') path = realpath(path, file_) ? file_ : path;
  Text<130> build_id;
  for (const unsigned char byte : module.BuildId()) build_id.Add("%02x", byte);
  return {.flags = capture::kNative, .file = AddText(path), .function = AddText(build_id.view())};
}

uint32_t StackTable::AddNative(uint64_t fingerprint, std::span<void* const> addresses) {
  if (addresses.size() > capture::kMaxFrames) {
    store_.SetFlag(capture::kCutStacks);
    addresses = addresses.first(capture::kMaxFrames);
  }
  StackId id = 0;
  // Our lock is never held across a call to the loader. A module on this thread's stack can't be
  // unloaded, so it may be read afterwards.
  std::optional<Module> module;
  Node node{};
  for (auto address = addresses.rbegin(); address != addresses.rend(); ++address) {
    const bool same_module = module && module->Holds(*address);
    if (!same_module) module = ModuleAt(*address);
    if (module && module->IsOurs()) continue;
    const Lock lock(mutex_);
    if (!same_module) node = module ? NodeOf(*module) : Node{.flags = capture::kNative};
    if (python_.Holds(*address)) node.flags |= capture::kInterpreter;
    node.parent = id;
    node.address = reinterpret_cast<uintptr_t>(*address) - (module ? module->bias() : 0);
    id = AddNode(node);
  }
  return Remember(fingerprint, id, static_cast<uint8_t>(ClientOf(addresses)));
}

}  // namespace gpuwatch
