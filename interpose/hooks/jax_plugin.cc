#include "interpose/hooks/jax_plugin.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "interpose/base/size_text.h"
#include "interpose/census/copy.h"
#include "interpose/hooks/jax_arrays.h"
#include "interpose/hooks/jax_functions.h"
#include "interpose/stacks/clients.h"
#include "interpose/tracker/library_pools.h"
#include "interpose/tracker/memory.h"

namespace gpuwatch::jax {
namespace {

using capture::Client;
using pjrt::Ask;
using pjrt::Buffer;
using pjrt::Device;
using pjrt::Error;

// The table was put in another order in 0.57, and has only grown since. A later version's is taken
// if it is no shorter than that of the last one that was tested.
constexpr int kOldestVersion = 57;
constexpr int kTestedVersion = 122;
constexpr size_t kTestedFunctions = 138;

// The plugin knows a pool's limit only once it has made the pool.
void LearnLimit(const Call& call, Device* device) {
  static constinit std::atomic<bool> known[capture::kMaxGpus] = {};
  const Ordinal gpu = GpuOf(device);
  if (!IsGpu(gpu) || known[IndexOf(gpu)].exchange(true)) return;
  const auto pool = Ask<pjrt::PoolStatistics>(device);
  if (pool && pool->limit.known) RecordPoolLimit(call, gpu, pool->limit.value);
}

TensorSite SiteOn(const Call& call, Device* device, const char* name) {
  LearnLimit(call, device);
  TensorSite site(call, Client::kJax, GpuOf(device));
  site.Name(name);
  return site;
}

// The size that the pool couldn't serve, to two decimals. Empty for any other error, such as one of
// the driver's, which the driver's hooks have recorded.
std::optional<Bytes> RefusedByPool(Error* error) {
  if (!error) return std::nullopt;
  const auto message = pjrt::Tell(pjrt::ErrorMessage{{}, error});
  const std::string_view text(message.text, message.length);
  for (const std::string_view words :
       {"memory while trying to allocate ", "Failed to allocate request for "}) {
    if (const size_t at = text.find(words); at != std::string_view::npos) {
      return ReadSize(From(text, at + words.size()));
    }
  }
  return std::nullopt;
}

// When the program learns of an error.
enum class Raised { kNow, kWhenRead };

void Fail(const Call& call, Device* device, Bytes bytes, const Description& what,
          Raised raised = Raised::kNow) {
  if (!IsGpu(GpuOf(device))) return;
  const bool follows_another = HasUnreadError();
  SetUnreadError(raised == Raised::kWhenRead);
  if (follows_another) return RecordPartOfFailure(Client::kJax, GpuOf(device));
  LearnLimit(call, device);
  RecordPoolFailure(call, {Client::kJax, GpuOf(device), bytes, what.tensor.view(), what.gradients});
}

// An error doesn't say on which of several GPUs it arose.
Device* Fullest(std::span<Device* const> devices) {
  const auto fullest = std::ranges::min_element(devices, {}, [](Device* device) {
    const auto pool = Ask<pjrt::PoolStatistics>(device);
    return pool ? pool->limit.value - pool->in_use : INT64_MAX;
  });
  return fullest == devices.end() ? nullptr : *fullest;
}

void RecordFree(Buffer* array) {
  const Ordinal gpu = GpuOf(DeviceOf(array));
  if (IsGpu(gpu)) RecordTensorFree(gpu, AddressOf(array, gpu));
}

constexpr char kTransfer[] = "device_put";

void RecordTransferred(const Call& call, Buffer* made) {
  if (Device* device = DeviceOf(made)) {
    SiteOn(call, device, kTransfer).Record(AddressOf(made, GpuOf(device)), BytesOf(made));
  }
}

void RecordCopy(const Call& call, Buffer* original, Device* device, Buffer* made, Error* error) {
  if (!error) return RecordTransferred(call, made);
  const auto type = Ask<pjrt::BufferType>(original);
  const auto shape = Ask<pjrt::BufferShape>(original);
  if (!type || !shape || !RefusedByPool(error)) return;
  Fail(call, device, BytesOf(original),
       DescribeArray(kTransfer, type->type, {shape->sizes, shape->rank}));
}

// Each Record takes the arguments of a call that the plugin has finished, and the error if any.

void Record(const Call& call, const pjrt::FromHost& copy, Error* error) {
  if (!error) return RecordTransferred(call, copy.made);
  if (!RefusedByPool(error)) return;
  const std::span sizes(copy.sizes, copy.rank);
  Fail(call, copy.memory ? DeviceOf(copy.memory) : copy.device, BytesOf(copy.type, sizes),
       DescribeArray(kTransfer, copy.type, sizes));
}

void Record(const Call& call, const pjrt::CopyToDevice& copy, Error* error) {
  RecordCopy(call, copy.buffer, copy.device, copy.made, error);
}

void Record(const Call& call, const pjrt::CopyToMemory& copy, Error* error) {
  RecordCopy(call, copy.buffer, DeviceOf(copy.memory), copy.made, error);
}

// The compiler tries kernels out on arrays of the real sizes.
void Record(const Call& call, const pjrt::Compile& compile, Error* error) {
  const auto bytes = RefusedByPool(error);
  const auto all = bytes ? Ask<pjrt::AddressableDevices>(compile.client) : std::nullopt;
  if (all) Fail(call, Fullest({all->devices, all->count}), *bytes, DescribeArray("compile", 0, {}));
}

// The error that an array has in place of its values, if that is known by now. It never waits.
class ErrorIn {
 public:
  explicit ErrorIn(Buffer* array) {
    const auto ready = Ask<pjrt::ReadyEvent>(array);
    if (!ready) return;
    if (const auto now = Ask<pjrt::EventIsReady>(ready->event); now && now->ready) {
      pjrt::WithRoom question(pjrt::EventError{{}, ready->event});
      error_ = pjrt::Forward(&question.arguments);
    }
    Ask<pjrt::DestroyEvent>(ready->event);
  }
  ~ErrorIn() {
    if (error_) pjrt::Tell(pjrt::DestroyError{{}, error_});
  }
  ErrorIn(const ErrorIn&) = delete;
  ErrorIn& operator=(const ErrorIn&) = delete;

  [[nodiscard]] Error* get() const { return error_; }

 private:
  Error* error_ = nullptr;
};

bool HasFailed(Buffer* array) { return RefusedByPool(ErrorIn(array).get()).has_value(); }

void RecordDonations(std::span<Buffer* const> arguments) {
  for (Buffer* argument : arguments) {
    if (const auto now = Ask<pjrt::IsDeleted>(argument); now && now->deleted) RecordFree(argument);
  }
}

void RecordResults(const Call& call, const Function& function, Device* device,
                   std::span<Buffer* const> results) {
  const Ordinal gpu = GpuOf(device);
  if (!IsGpu(gpu)) return;
  TensorSite site = SiteOn(call, device, function.name.c_str());
  for (Buffer* result : results) {
    if (DeviceOf(result)) site.Record(AddressOf(result, gpu), BytesOf(result));
  }
  // A function with several results also has a table of their addresses while it runs.
  const Bytes temporaries =
      function.temporaries + static_cast<Bytes>(results.size() > 1 ? results.size_bytes() : 0);
  if (temporaries == 0) return;
  site.Name(Text<128>().Add("%s%s", capture::kTemporariesOf, function.name.c_str()).view());
  site.Record(AddressOf(&site, gpu), temporaries);
  RecordTensorFree(gpu, AddressOf(&site, gpu));
}

// The error names only the first block that was refused, and the call needs them all.
Bytes NeededBy(const Function& function, Bytes refused) {
  const Bytes needed = function.results + function.temporaries;
  return refused > needed + needed / 100 ? refused : needed;
}

void Record(const Call& call, const pjrt::Execute& run, Error* error) {
  std::span<Device* const> devices(&run.only_device, 1);
  if (!run.only_device) {
    const auto all = Ask<pjrt::DevicesOf>(run.loaded);
    if (!all || all->count != run.device_count || all->count == 0) return;
    devices = {all->devices, all->count};
  }
  const Function function = FunctionOf(run.loaded);
  const auto fail = [&](Device* device, Bytes refused, std::span<Buffer* const> arguments,
                        Raised raised) {
    Fail(call, device, NeededBy(function, refused), DescribeCall(run.loaded, arguments), raised);
  };
  if (error) {
    const auto refused = RefusedByPool(error);
    if (refused)
      fail(Fullest(devices), *refused, {run.arguments[0], run.argument_count}, Raised::kNow);
    return;
  }
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::span arguments(run.arguments[i], run.argument_count);
    const std::span results(run.results[i], function.result_count);
    // Later releases put the error in the results, and so in whatever is made from those.
    const auto refused = results.empty() ? std::nullopt : RefusedByPool(ErrorIn(results[0]).get());
    if (refused && !HasUnreadError() && std::ranges::none_of(arguments, HasFailed)) {
      fail(devices[i], *refused, arguments, Raised::kWhenRead);
    } else if (refused) {
      RecordPartOfFailure(Client::kJax, GpuOf(devices[i]));
    }
    if (function.donated > 0) RecordDonations(arguments);
    if (!refused) RecordResults(call, function, devices[i], results);
  }
}

void RecordReading(Buffer* array) {
  if (HasUnreadError() && HasFailed(array)) SetUnreadError(false);
}
void Record(const pjrt::ReadyEvent& wait) { RecordReading(wait.buffer); }
void Record(const pjrt::ToHost& copy) { RecordReading(copy.buffer); }

// These come before the plugin's call, after which another thread may be given the same handle.
void Record(const pjrt::DestroyBuffer& destroy) { RecordFree(destroy.buffer); }
void Record(const pjrt::DeleteBuffer& erase) { RecordFree(erase.buffer); }
void Record(const pjrt::DestroyLoaded& destroy) { Forget(destroy.loaded); }

// JAX can't work in a forked child, and there a lock of ours may be held for good.
template <typename Arguments>
bool MayRecord(const Arguments* arguments) {
  return arguments && arguments->size >= sizeof(Arguments) && Call::MayRecord() &&
         !Recorder::IsBadFork();
}

// No Call is open while the plugin works, so that its calls to the driver are recorded.
template <typename Arguments>
Error* RecordAfter(Arguments* arguments) {
  Error* error = pjrt::Forward(arguments);
  if (MayRecord(arguments)) Record(Call("JAX", __builtin_return_address(0)), *arguments, error);
  return error;
}

template <typename Arguments>
Error* RecordBefore(Arguments* arguments) {
  if (MayRecord(arguments)) {
    const Call call("JAX", __builtin_return_address(0));
    Record(*arguments);
  }
  return pjrt::Forward(arguments);
}

// The plugin opens each GPU on a thread of its own, which has no frames of the user's.
Error* CreateClient(pjrt::CreateClient* arguments) {
  Recorder* recorder = nullptr;
  if (MayRecord(arguments)) {
    const Call call("JAX", __builtin_return_address(0));
    recorder = Recorder::Start(call);
    if (recorder) recorder->callers.BeginWaiting(recorder->stacks.InternPython().id);
  }
  Error* error = pjrt::Forward(arguments);
  if (recorder) recorder->callers.EndWaiting();
  return error;
}

// This is how the census learns which block an array of Python's is.
Error* AnswerCensus(pjrt::BufferAddress* question) {
  if (!census::in_copy) return pjrt::Forward(question);
  const Ordinal gpu = GpuOf(DeviceOf(question->buffer));
  question->address = IsGpu(gpu) ? AddressOf(question->buffer, gpu) : 0;
  return nullptr;
}

constinit Mutex mutex;
constinit std::atomic<void*> real_entry = nullptr;
constinit pjrt::Table table GUARDED_BY(mutex) = {};

template <typename... Arguments>
void Replace(Error* (*... hooks)(Arguments*)) REQUIRES(mutex) {
  ((table.functions[Arguments::kIndex] = reinterpret_cast<void*>(hooks)), ...);
}

bool IsKnown(const pjrt::Table& real) {
  const size_t functions =
      real.minor >= kTestedVersion ? kTestedFunctions : pjrt::CompiledSizes::kIndex + 1;
  return real.major == 0 && real.minor >= kOldestVersion &&
         real.header.size >= offsetof(pjrt::Table, functions) + sizeof(void*) * functions &&
         real.header.size <= sizeof(pjrt::Table);
}

void RecordRefusal() {
  if (!Call::MayRecord()) return;
  const Call call("JAX", nullptr);
  if (Recorder* recorder = Recorder::Start(call)) recorder->store.SetFlag(capture::kUnknownJax);
}

const pjrt::Table* Entry() {
  const pjrt::Table* real = reinterpret_cast<const pjrt::Table* (*)()>(real_entry.load())();
  if (real && !IsKnown(*real)) return RecordRefusal(), real;
  const Lock lock(mutex);
  if (!pjrt::plugin && real) {
    pjrt::plugin = real;
    memcpy(static_cast<void*>(&table), real, real->header.size);
    Replace(RecordAfter<pjrt::FromHost>, RecordAfter<pjrt::CopyToDevice>,
            RecordAfter<pjrt::CopyToMemory>, RecordAfter<pjrt::Compile>, RecordAfter<pjrt::Execute>,
            RecordBefore<pjrt::DestroyBuffer>, RecordBefore<pjrt::DeleteBuffer>,
            RecordBefore<pjrt::DestroyLoaded>, RecordBefore<pjrt::ReadyEvent>,
            RecordBefore<pjrt::ToHost>, CreateClient, AnswerCensus);
    ExpectTensors(Client::kJax);
  }
  return real && real == pjrt::plugin ? &table : real;
}

}  // namespace
}  // namespace gpuwatch::jax

void* gpuwatch::WrapJaxPlugin(void* real) {
  // Plugins for other devices have the same entry.
  if (ClientOf({&real, 1}) != capture::Client::kJax) return real;
  void* first = nullptr;
  const bool is_first = jax::real_entry.compare_exchange_strong(first, real) || first == real;
  return is_first ? reinterpret_cast<void*>(jax::Entry) : real;
}
