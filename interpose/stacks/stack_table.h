#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "interpose/base/hash_map.h"
#include "interpose/base/mutex.h"
#include "interpose/capture/table_writer.h"
#include "interpose/loader/module.h"
#include "interpose/stacks/python.h"

namespace gpuwatch {

struct PythonStack {
  capture::StackId id = 0;
  uint8_t inside = 0;  // Inside bits
};

struct NativeStackId {
  capture::StackId id = 0;
  capture::Client client = capture::Client::kProgram;
};

// The capture's strings and stacks, each stored once. A stack seen before costs no lock.
class StackTable {
 public:
  explicit StackTable(capture::Store& store);

  capture::TextId Intern(std::string_view text);
  // Empty where the process has no Python that we can read.
  PythonStack InternPython();
  // The stack without its innermost frames, for as long as their files' paths have this part.
  // Always give it the same part.
  capture::StackId Outside(capture::StackId stack, std::string_view part);
  // Under Python frames, the interpreter's own say nothing more, and vary as it specialises a call.
  NativeStackId InternNative(std::span<void* const> addresses, bool under_python);

  // An interpreter can be loaded at any time, so this looks again whenever a module has been.
  void DetectPython();

 private:
  // An entry packs a stack's id, four bits about it, and the top of its fingerprint.
  static constexpr size_t kCacheSize = 1 << 15;
  // Fingerprints depend on addresses, and reading a stack again costs a hundred times as much as
  // recalling it. With smaller sets, a few busy stacks could evict each other for a whole run.
  static constexpr size_t kWays = 8;
  static constexpr int kIdBits = 24;
  static constexpr int kValueBits = kIdBits + 4;
  [[nodiscard]] uint32_t Recall(uint64_t fingerprint) const;
  uint32_t Remember(uint64_t fingerprint, capture::StackId id, uint8_t note);

  // Code that is generated under ever new names would grow the capture for as long as it runs.
  bool HasRoomForCallee(capture::StackId caller, std::string_view file, std::string_view function)
      REQUIRES(mutex_);
  uint32_t AddPython(uint64_t fingerprint);
  uint32_t AddNative(uint64_t fingerprint, std::span<void* const> addresses);
  capture::Node NodeOf(const Module& module) REQUIRES(mutex_);
  capture::TextId AddText(std::string_view text) REQUIRES(mutex_);
  capture::StackId AddNode(const capture::Node& node) REQUIRES(mutex_);

  capture::Store& store_;
  Python python_;
  std::atomic<uint64_t> modules_without_python_ = 0;  // ModulesEverLoaded at the last search
  Mutex mutex_;
  capture::TableWriter<char> text_ GUARDED_BY(mutex_);
  capture::TableWriter<capture::Node> nodes_ GUARDED_BY(mutex_);
  HashMap<capture::TextId> text_ids_ GUARDED_BY(mutex_);
  HashMap<capture::StackId> node_ids_ GUARDED_BY(mutex_);
  HashMap<capture::StackId> outside_ GUARDED_BY(mutex_);
  HashMap<bool> callees_ GUARDED_BY(mutex_);
  HashMap<uint32_t> callee_counts_ GUARDED_BY(mutex_);  // by 1 + the caller's node
  LineTables lines_ GUARDED_BY(mutex_);
  PythonFrame frames_[capture::kMaxFrames + 1] GUARDED_BY(mutex_);
  char file_[4096] GUARDED_BY(mutex_);
  char name_[1024] GUARDED_BY(mutex_);
  alignas(64) std::atomic<uint64_t> cache_[kCacheSize];
};

}  // namespace gpuwatch
