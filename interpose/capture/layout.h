// The capture file, shared by the library that writes it and the program that reads it.
// docs/capture-format.md explains it. Any change to these records needs a new kVersion.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace gpuwatch {

using Bytes = int64_t;

// The program's number for a GPU, after CUDA_VISIBLE_DEVICES has renumbered them.
enum class Ordinal : int32_t { kNone = -1 };

namespace capture {

inline constexpr char kMagic[8] = {'G', 'P', 'U', 'W', 'A', 'T', 'C', 'H'};
inline constexpr uint32_t kVersion = 4;
inline constexpr char kSuffix[] = ".gpuwatch";
inline constexpr char kCensusSuffix[] = ".census";  // in place of kSuffix
inline constexpr char kAnswerSuffix[] = ".answer";  // the same, for a census that was asked for
inline constexpr char kSpillCensusSuffix[] = ".spilled";

inline constexpr int kMaxGpus = 64;
inline constexpr int kHostLedger = kMaxGpus;  // pinned and managed memory
inline constexpr int kLedgers = kMaxGpus + 1;
inline constexpr uint64_t kMaxBlocks = 10'000'000;  // per ledger, as are the next four
inline constexpr uint64_t kMaxSites = 1'000'000;
inline constexpr uint64_t kMaxHistories = 16'384;
inline constexpr uint64_t kRecentChanges = 65'280;
inline constexpr uint64_t kTailLength = 4096;
inline constexpr uint64_t kMaxNodes = (1 << 24) - 1;
inline constexpr uint64_t kMaxText = 1 << 30;
inline constexpr uint64_t kMaxEventsOfAKind = 512;
inline constexpr uint64_t kMaxFailures = 4096;
inline constexpr int kMaxFrames = 1000;
inline constexpr uint32_t kMaxCallees = 2048;  // the Python functions that one line may call

using TextId = uint32_t;   // where a NUL-terminated string starts in the text table; 0 is ""
using StackId = uint32_t;  // the stack's innermost node; 0 is no stack
using Millis = int64_t;    // since the epoch

// An array that grows without moving: each chunk is twice as long as the one before.
template <typename T>
struct Table {
  static constexpr int kChunks = 24;
  static constexpr uint64_t kFirst = std::max<uint64_t>(1, std::bit_floor(8192 / sizeof(T)));
  static constexpr uint64_t Length(int chunk) { return kFirst << chunk; }
  static constexpr uint64_t Start(int chunk) { return Length(chunk) - kFirst; }
  static constexpr int ChunkOf(uint64_t index) { return std::bit_width(index / kFirst + 1) - 1; }

  uint64_t count;
  uint64_t chunks[kChunks];  // file offsets
};

enum NodeFlag : uint32_t {
  kNative = 1,
  kInterpreter = 2,  // a native frame of Python itself
};

// One frame of a stack. Stacks form a tree, and a parent always comes before its children.
struct Node {
  StackId parent;
  uint32_t flags;
  TextId file;      // native: the module's path
  TextId function;  // native: the module's build id, in hex
  TextId qualified_name;
  int32_t line;
  uint64_t address;  // native: the return address, less the module's load bias
};

enum class Thread : uint8_t {
  kOwn,
  kBackward,
  kReplica,  // one of DataParallel's
  kStarted,  // any other Python thread whose start was seen
  kLast = kStarted
};

// Whether PyTorch was recording a graph for a backward pass.
enum class Gradients : uint8_t { kUnknown, kOn, kOff };

// Where a call came from.
struct Origin {
  StackId python;
  StackId native;
  StackId caller;  // for a worker thread, the stack that waits for it or that started it
  Thread thread;
  uint8_t inferred;  // `caller` is only the last stack seen, not one known to be waiting
  Gradients gradients;
  uint8_t padding;
};

enum class Layer : uint8_t { kTensor, kDevice, kManaged, kPinned };

// The library that made a call, where that changes what the call means.
enum class Client : uint8_t {
  kProgram,
  kPyTorch,
  kConvolution,
  kCuPy,
  kXla,
  kNumba,
  kNccl,
  kDriverPool,
  kJax,
  kOnnxRuntime,
  kLlamaCpp,
  kLast = kLlamaCpp
};

// Whether the library cuts tensors from what the driver gives it, and can tell us of each.
constexpr bool CutsTensors(Client client) {
  return client == Client::kPyTorch || client == Client::kJax || client == Client::kXla;
}

// A run of consecutive allocations.
struct Sample {
  uint64_t tick;  // of the first
  Millis time;
  Bytes floor;    // the least held just before one of them
  Bytes ceiling;  // the most held just after one
  Bytes largest;
};

// A whole run in N samples of 2^shift allocations each. When full, neighbours merge.
template <int N>
struct Series {
  uint64_t allocations;
  uint32_t shift;
  uint32_t merging;  // while neighbours merge, 1 + the sample that is being written; otherwise 0
  Sample samples[N];
};
using History = Series<32>;
using Timeline = Series<512>;

struct Holding {
  Bytes bytes;
  int64_t count;
};

// A ledger has two peaks, since what is cut from pools and the pools peak at different moments.
enum PeakKind { kTensorPeak, kDriverPeak, kPeakKinds };

// For an array of JAX's, `api` is the function that made it. This comes before the function's name
// for the memory that it uses only while it runs.
inline constexpr char kTemporariesOf[] = "temporaries of ";

struct Site {
  Origin origin;
  TextId api;
  Layer layer;
  Client client;
  uint8_t pooled;  // its blocks are cut from a reserve of the driver's, which is a block too
  uint8_t padding;
  Ordinal ordinal;
  uint32_t history;  // 1 + an index into the ledger's histories, or 0
  Holding live;
  Holding unlisted;  // the part of `live` that has no Block, past kMaxBlocks
  Bytes peak_bytes;
  Holding allocated;
  uint64_t first_tick;
  Millis first_time;
  uint64_t last_tick;     // of the latest allocation
  uint64_t changed_tick;  // of the latest allocation or free
  // Holds only if the site changed after that peak. Otherwise `live` is still the answer.
  Holding at_peak[kPeakKinds];
};

// Set in the made-up address of memory that has none of its own.
inline constexpr uint64_t kUnaddressed = uint64_t{1} << 63;

// A live allocation. `bytes` is written last and cleared first, and is 0 in an unused slot.
struct Block {
  Bytes bytes;
  uint64_t address;
  uint32_t site;
  uint32_t context;  // whose end frees it, or 0
  Millis time;
  uint64_t tick;
};

// An allocation, or with negative bytes a free. Tick T is at index (T - 1) % kRecentChanges.
struct LedgerEntry {
  uint64_t address;
  Bytes bytes;
  uint32_t site;
  uint32_t tick;  // its low bits
  Millis time;
};

struct Peak {
  Bytes bytes;
  uint64_t tick;
  Millis time;
};

// The `ticks` of a frozen ledger while its tables are being copied.
inline constexpr uint64_t kBeingFrozen = UINT64_MAX;

struct LedgerTotals {
  uint64_t ticks;  // allocations and frees so far: the ledger's clock
  Bytes held[kPeakKinds];
  Peak peaks[kPeakKinds];
  Timeline timelines[kPeakKinds];
};

// A tensor that was made, or with no bytes freed, and that may not be in the ledger's tables yet.
struct TailEntry {
  uint64_t address;
  Bytes bytes;
  Millis time;
  uint32_t site;  // not known for a free
  uint32_t padding;
};

// What one change to a ledger's tables overwrites, so that a reader can take back half a change.
struct Undo {
  uint64_t entry;  // the change is unfinished while this is 1 + the tail's `folded`
  uint64_t ticks;
  Bytes held[kPeakKinds];
  Peak peaks[kPeakKinds];
  uint64_t timeline_allocations[kPeakKinds];
  uint64_t site_index;
  Site site;
  Block block;  // the one that is being freed, or with a tick after `ticks` the one being made
};

// Keeping the tables up to date for each tensor is slow, because the program's own work pushes them
// out of the processor's cache. So tensors are appended to a ring, and folded in when it is full.
struct Tail {
  uint64_t entries;   // the file offset of kTailLength entries, or 0. Entry N is at N % kTailLength
  uint64_t appended;  // how many entries there have ever been
  uint64_t folded;    // how many of them are in the tables
  Undo undo;
};

struct SpilledSite {
  uint32_t site;  // or UINT32_MAX where no tensor is known on those pages
  uint32_t padding;
  Bytes bytes;
};

// The part of a ledger's memory that --spill has backed with the host's.
struct Spill {
  Bytes bytes;
  Bytes peak;
  Bytes limit;              // for the whole run; 0 until something didn't fit
  uint64_t limit_reached;   // whether the latest request that didn't fit was refused for it
  Table<SpilledSite> last;  // in the last whole step, at the moment when most was there
};

// The account of one GPU.
struct Ledger {
  Table<Site> sites;
  Table<History> histories;
  Table<Block> blocks;
  Table<LedgerEntry> recent;
  LedgerTotals totals;
  // A ledger of version 1 ends here, and zeros follow it. A frozen ledger has an empty tail.
  Tail tail;
  // A ledger of version 2 or 3 ends here, and zeros follow it.
  Spill spill;
};

// Every ledger: live, or as it stood at a failure, at a census that was asked for, or when the
// process first spilled.
enum StateKind { kLive, kFirstOom, kLatestOom, kUnrecovered, kAnswer, kFirstSpill, kStates };
struct State {
  // 1 + an index into the failures, or for kAnswer its time. It is 0 while the state is written.
  uint64_t failure;
  uint64_t ledgers[kLedgers];  // file offsets, or 0
};

enum class Request : uint8_t {
  kTensor,
  kDevice,
  kManaged,
  kPinned,
  kContext,
  kModule,  // also any other call that names no size
  kKernel,  // launching one or looking it up, either of which may load it
  kStream,
  kEvent,
  kGraph,
  kAccess,     // to memory that is already mapped
  kAddresses,  // which take no memory
  kLast = kAddresses
};
enum class Outcome : uint8_t { kReachedProgram, kRetrying, kRecovered, kSpilled };

struct Failure {
  Origin origin;
  TextId api;
  Ordinal ordinal;
  Request request;
  Client client;
  Outcome outcome;
  uint8_t driver_refused;  // false where a library's pool gave up by itself
  TextId tensor;           // what was asked for, in words that reader/tensor_request.h describes
  Bytes requested;         // 0 where the call names no size
  Bytes driver_free;       // from cuMemGetInfo, or -1
  uint64_t count;          // retried failures of one site share a record; the rest is the latest's
  uint64_t tick;
  Millis time;
};

enum class EventKind : uint8_t {
  kVariableAtLaunch,
  kVariableWrite,
  kVariableAtInit,
  kInit,
  kSelection,
  kContext,
  kContextEnd,
  kUse,  // a GPU's first allocation, and its first after each late write of a variable
  kChild,
  kUseAfterFork,  // CUDA had been started in the process that this one was forked from
  kViolation,
};

// One step of the device story.
struct Event {
  EventKind kind;
  uint8_t has_value;  // false for a variable that is unset
  uint16_t padding;
  Ordinal ordinal;
  Origin origin;
  TextId name;  // the variable, or the call
  TextId value;
  TextId thread_name;
  int32_t thread_id;
  int32_t result;  // CUDA's error code
  uint32_t count;  // repeats of one selection share a record
  Millis time;
};

struct Gpu {
  uint8_t uuid[16];
  uint8_t instance_uuid[16];  // differs from `uuid` under MIG
  TextId name;
  int32_t contexts;  // that exist now
  Bytes total;
};

enum HeaderFlag : uint32_t {
  kNoGpu = 1 << 0,
  kStop = 1 << 1,
  kUnderRun = 1 << 2,
  kExited = 1 << 3,
  kStopped = 1 << 4,
  kUnknownPython = 1 << 5,
  kNoUnwinder = 1 << 6,
  kMergedSites = 1 << 7,
  kCutStacks = 1 << 8,
  kCutStory = 1 << 9,
  kCutFailures = 1 << 10,
  kUnlistedBlocks = 1 << 11,
  kLoadedLate = 1 << 12,
  kUnreadError = 1 << 13,  // JAX has put its error in a result that the program has yet to read
  kLeftAtOnce = 1 << 14,   // by _exit, as a worker does, and `exit_status` is what it gave
  kUnknownJax = 1 << 15,   // its plugin's table isn't one that we can hook
  kMaySpill = 1 << 16,
  kNotShared = 1 << 17,  // spilling made a call fail that shares memory with another process
  kMergedCode = 1 << 20,
};

// What has become of the census for the latest failure that was reported.
enum class CensusState : uint32_t {
  kNone,     // the failure wasn't PyTorch's or JAX's, or the process has no Python
  kAwaited,  // PyTorch has yet to raise the error in Python
  kTaking,
  kTaken,
  kSwitchedOff,
  kNoCopy,  // the process couldn't be copied
  kFailed,
  kTimedOut,
  kInterrupted,
  kPinnedMemory,  // it couldn't be kept out of the copy
  kLast = kPinnedMemory
};

struct Header {
  char magic[8];
  uint32_t version;
  uint32_t flags;
  uint64_t size;  // of the file, once every chunk named so far is in it
  int32_t pid;
  int32_t parent_pid;
  uint64_t start_ticks;  // the process's start in /proc, which tells it from a later one's pid
  Millis started;
  Millis ended;
  int32_t exit_status;
  TextId run;
  int32_t rank;        // or -1
  TextId job;          // what a launcher calls the job, on every host
  TextId forked_from;  // the capture of an ancestor that had started CUDA
  TextId host;
  TextId folder;  // the working folder, for relative file names
  TextId python_version;
  TextId expected_gpus;
  TextId simulation;  // the simulated GPU's label
  TextId copy_to;     // an output folder that is not safe to map
  char fault[128];    // why recording stopped early, or empty
  uint32_t gpu_count;
  Gpu gpus[kMaxGpus];
  Table<char> text;
  Table<Node> nodes;
  Table<Event> events;
  Table<Failure> failures;
  State states[kAnswer];
  // A header of version 1 ends here.
  uint16_t capabilities[kMaxGpus];  // each GPU's compute capability: 86 for 8.6, or 0
  CensusState census;
  uint32_t padding;
  Millis launched;  // when its program began to run; `started` is when it first used CUDA
  // A header of version 2 ends here, and zeros follow it.
  uint32_t asked;      // another process sets this to ask for a census, and the library clears it
  CensusState answer;  // what has become of that census
  State at_answer;
  Bytes pool_limits[kMaxGpus];  // the most that JAX's or TensorFlow's pool may take of each, or 0

  // A header of version 3 ends here, and zeros follow it.
  State at_spill;

  [[nodiscard]] const State& StateOf(StateKind kind) const {
    return kind == kAnswer ? at_answer : kind == kFirstSpill ? at_spill : states[kind];
  }
  State& StateOf(StateKind kind) { return const_cast<State&>(std::as_const(*this).StateOf(kind)); }
};

}  // namespace capture
}  // namespace gpuwatch
