#include "interpose/tracker/census_schedule.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "interpose/base/clock.h"
#include "interpose/base/hash.h"
#include "interpose/base/no_signals.h"
#include "interpose/capture/patience.h"
#include "interpose/census/copy.h"
#include "interpose/loader/module.h"
#include "interpose/tracker/call.h"
#include "interpose/tracker/library_pools.h"

namespace gpuwatch {
namespace {

using capture::CensusState;

constexpr double kUsualSeconds = 5;
constexpr double kMostSeconds = 40;
// The first repeat is what shows a retry that the earlier exception keeps memory from. A server
// that refuses one request after another must not stall for each.
constexpr uint64_t kCensusesForASite = 2;

double SecondsAllowed() {
  const char* text = getenv("GPUWATCH_CENSUS_SECONDS");
  char* end = nullptr;
  const double seconds = text ? strtod(text, &end) : 0;
  return text && end != text && seconds >= 0 ? std::min(seconds, kMostSeconds) : kUsualSeconds;
}

bool HasPyTorchsBindings() {
  return AnyModule(
      [](const Module& module) { return BaseName(module.path()) == "libtorch_python.so"; });
}

// Empty unless Python has a library whose tensors the census knows.
std::optional<census::PythonApi> PythonWithTensors() {
  const bool has_one = HasPyTorchsBindings() || ExpectsTensors(capture::Client::kJax);
  return has_one ? census::PythonApi::Find() : std::nullopt;
}

}  // namespace

CensusSchedule::Plan CensusSchedule::PlanFor(const capture::Failure& failure, bool possible) {
  const Lock lock(mutex_);
  // The report that is waiting has yet to read the capture, so it will find this failure too.
  if (taking_ || (awaited_ && failure.time - failed_at_ < capture::kRaiseMillis / 2)) {
    return Plan::kJoin;
  }
  awaited_ = false;
  if (!possible) {
    Set(CensusState::kNone);
    return Plan::kReportNow;
  }
  // PyTorch's own frames differ from one operation of a line to the next.
  uint64_t* errors =
      errors_.Insert(Hash().Add(failure.origin.python).Add(failure.origin.caller).value());
  if (errors && ++*errors > kCensusesForASite) return Plan::kReportNow;
  if (SecondsAllowed() == 0) {
    Set(CensusState::kSwitchedOff);
    return Plan::kReportNow;
  }
  failed_at_ = failure.time;
  thread_ = pthread_self();
  any_thread_ = failure.origin.thread == capture::Thread::kBackward || failure.origin.python == 0;
  Set(CensusState::kAwaited);
  awaited_ = true;
  return Plan::kAwait;
}

void CensusSchedule::Report(const capture::Failure& failure, bool by_pytorch) {
  // A thread with Python's frames may take the GIL, since it will need it to raise the error.
  const bool by_jax = failure.client == capture::Client::kJax &&
                      failure.request == capture::Request::kTensor && failure.origin.python != 0;
  const auto python = by_jax ? census::PythonApi::Find() : std::nullopt;
  const Plan plan = PlanFor(failure, python || (by_pytorch && HasPyTorchsBindings()));
  if (plan == Plan::kJoin) return;
  reporter_.Notify(plan == Plan::kAwait ? Reporter::Event::kOomBeforeCensus : Reporter::Event::kOom,
                   store_.path());
  if (plan != Plan::kAwait) return;
  {
    // The time that the reporter took doesn't count against PyTorch.
    const Lock lock(mutex_);
    failed_at_ = Now();
  }
  if (!python || python->is_finalizing()) return;
  const int gil = python->PyGILState_Ensure();
  TakeAwaited();
  python->PyGILState_Release(gil);
}

void CensusSchedule::TakeAwaited() {
  const auto api = census::PythonApi::Find();
  if (!api || api->is_finalizing() || !api->PyGILState_Check()) return;
  {
    const Lock lock(mutex_);
    if (!any_thread_ && !pthread_equal(thread_, pthread_self())) return;
    // After that long, C++ has dealt with the failure, and this is some other error.
    if (!awaited_.exchange(false) || Now() - failed_at_ > capture::kRaiseMillis) return;
    taking_ = true;
    Set(CensusState::kTaking);
  }
  const CensusState state = TakeNow(Beside(capture::kCensusSuffix).c_str());
  const census::WithoutGil without_gil(*api);
  {
    const Lock lock(mutex_);
    taking_ = false;
    Set(state);
  }
  reporter_.Notify(Reporter::Event::kCensusEnded, store_.path());
}

void CensusSchedule::ForgetErrors() {
  const Lock lock(mutex_);
  errors_.ForEach([](uint64_t, uint64_t& errors) { errors = 0; });
}

Path CensusSchedule::Beside(const char* suffix) const {
  const std::string_view capture = store_.path().view();
  return Path().Add("%.*s%s", static_cast<int>(capture.rfind('.')), capture.data(), suffix);
}

CensusState CensusSchedule::Take(const char* path, pthread_t thread, capture::State* at_answer) {
  const auto api = PythonWithTensors();
  if (!api) return CensusState::kNone;
  const double seconds = SecondsAllowed();
  if (seconds == 0) return CensusState::kSwitchedOff;
  return census::TakeInCopy(*api, {path, seconds, thread}, ledgers_, at_answer);
}

CensusState CensusSchedule::Answer(pthread_t thread) {
  capture::Header& header = store_.header();
  const CensusState state = Take(Beside(capture::kAnswerSuffix).c_str(), thread, &header.at_answer);
  capture::Publish(header.answer, state);
  return state;
}

// The allocating thread holds PyTorch's locks, for which the GIL's holder may be waiting. And a
// server's main thread, which alone runs Python's pending calls, may be asleep for good.
void CensusSchedule::StartAside(bool for_spill) {
  if (answering_.exchange(true)) return;
  for_spill_ = for_spill;
  if (!for_spill) {
    SetAnswer(CensusState::kTaking);
    capture::Publish(store_.header().asked, uint32_t{0});
  }
  allocating_thread_ = pthread_self();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, size_t{16} << 20);
  // None of the program's signals may be delivered to it.
  const NoSignals no_signals;
  const auto start = [](void* census) -> void* {
    static_cast<CensusSchedule*>(census)->AnswerAside();
    return nullptr;
  };
  if (pthread_t thread; pthread_create(&thread, &attributes, start, this) != 0) {
    SetAnswer(CensusState::kNoCopy);
    answering_ = false;
  }
  pthread_attr_destroy(&attributes);
}

void CensusSchedule::AnswerAside() {
  const Call call("census", nullptr);
  const auto api = PythonWithTensors();
  if (api && api->Py_IsInitialized() && !api->is_finalizing()) {
    const int gil = api->PyGILState_Ensure();
    if (for_spill_) {
      Take(Beside(capture::kSpillCensusSuffix).c_str(), allocating_thread_, nullptr);
    } else {
      Answer(allocating_thread_);
    }
    api->PyGILState_Release(gil);
  } else {
    SetAnswer(CensusState::kNone);
  }
  answering_ = false;
}

}  // namespace gpuwatch
