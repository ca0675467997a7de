#include "report/reader/process_reader.h"

#include <cstring>

#include "absl/strings/escaping.h"
#include "interpose/base/clock.h"
#include "interpose/capture/places.h"
#include "report/reader/cards.h"
#include "report/reader/census_reader.h"
#include "report/reader/ledger_reader.h"
#include "report/reader/stack_reader.h"
#include "report/reader/tensor_request.h"

namespace gpuwatch {
namespace {

// XLA, the most patient of the callers that retry, waits 10 seconds for room.
constexpr Millis kLongestRetry = 15'000;

void ReadIdentity(CaptureFile& file, Process& process) {
  const capture::Header header = file.header();
  process.capture = file.path();
  process.format_version = header.version;
  process.run = file.Text(header.run);
  process.host = file.Text(header.host);
  process.pid = header.pid;
  process.parent_pid = header.parent_pid;
  if (header.rank >= 0) process.rank = header.rank;
  process.started = file.Amount(header.started);
  process.ended = file.Amount(header.ended);
  process.flags = header.flags;
  process.exit_status = header.exit_status;
  process.state = process.Has(capture::kStopped)  ? ProcessState::kStopped
                  : process.Has(capture::kExited) ? ProcessState::kExited
                  : IsAlive(file)                 ? ProcessState::kRunning
                                                  : ProcessState::kVanished;
  process.fault.assign(header.fault, strnlen(header.fault, sizeof(header.fault)));
  process.python_version = file.Text(header.python_version);
  process.expected_gpus = file.Text(header.expected_gpus);
  file.Require(header.gpu_count <= capture::kMaxGpus);
  for (int i = 0; i < static_cast<int>(header.gpu_count); ++i) {
    const capture::Gpu& gpu = header.gpus[i];
    const bool mig = !std::ranges::equal(gpu.uuid, gpu.instance_uuid);
    process.gpus.push_back({.ordinal = Ordinal{i},
                            .uuid = UuidText(mig ? "MIG-" : "GPU-", gpu.instance_uuid),
                            .parent_uuid = mig ? UuidText("GPU-", gpu.uuid) : "",
                            .name = file.Text(gpu.name),
                            .total = std::max<Bytes>(file.Amount(gpu.total), 0),
                            .capability = header.capabilities[i],
                            .has_context = gpu.contexts > 0});
  }
}

void MarkUsed(Process& process, Ordinal ordinal) {
  if (process.GpuOf(ordinal)) process.gpus[static_cast<int>(ordinal)].used = true;
}

void ReadStory(CaptureFile& file, StackReader& stacks, Process& process) {
  for (const capture::Event& event : file.Read(file.header().events)) {
    file.Require(event.kind <= EventKind::kViolation);
    process.story.push_back(
        {.kind = event.kind,
         .ordinal = event.ordinal,
         .stack = stacks.Read(event.origin),
         .name = file.Text(event.name),
         .value = event.has_value ? std::optional(file.Text(event.value)) : std::nullopt,
         .thread_name = file.Text(event.thread_name),
         .thread_id = event.thread_id,
         .result = event.result,
         .count = event.count,
         .time = file.Amount(event.time)});
    if (event.kind == EventKind::kContext || event.kind == EventKind::kUse) {
      MarkUsed(process, event.ordinal);
    }
  }
}

// The ancestor's capture lies beside this one, wherever the two have been moved.
void ReadAncestor(CaptureFile& child, FramePool& frames, Process& process) try {
  const std::filesystem::path recorded = child.Text(child.header().forked_from);
  CaptureFile file(child.path().parent_path() / recorded.filename());
  StackReader stacks(file, frames, /*library_symbols=*/false);
  for (const capture::Event& event : file.Read(file.header().events)) {
    if (event.kind == EventKind::kInit) process.ancestors_init = stacks.Read(event.origin);
    process.ancestor_used_gpu |= event.kind == EventKind::kContext && event.time <= process.started;
  }
} catch (const std::runtime_error&) {
  process.ancestors_init = nullptr;
}

bool WasNeverRecoveredFrom(const capture::Failure& failure, const Process& process,
                           const ReadOptions& options) {
  if (failure.outcome != capture::Outcome::kRetrying) return false;
  if (options.failed_cell_began && failure.time >= *options.failed_cell_began) return true;
  // These carry on without the memory, so no later success need show that they recovered.
  if (failure.client == Client::kConvolution || failure.client == Client::kNccl ||
      (failure.client == Client::kCuPy && failure.request == Request::kPinned)) {
    return process.state == ProcessState::kExited && process.exit_status != 0;
  }
  return process.state != ProcessState::kRunning || Now() - kLongestRetry > failure.time;
}

// A failure that reached the program, and the state that was frozen for it.
struct FrozenOom {
  Failure failure;
  capture::StateKind state;
  uint64_t number;
};

// Sets process.failures, and gives those that have a frozen state, the latest first.
std::vector<FrozenOom> ReadFailures(CaptureFile& file, StackReader& stacks,
                                    const ReadOptions& options, Process& process) {
  const capture::Header header = file.header();
  std::vector<FrozenOom> frozen;
  process.failures.clear();
  process.spills.clear();
  uint64_t number = 0;
  for (const capture::Failure& raw : file.Read(header.failures)) {
    ++number;
    file.Require(raw.request <= Request::kLast && raw.client <= Client::kLast &&
                 raw.origin.gradients <= Gradients::kOff);
    if (raw.count == 0) continue;
    const bool unrecovered = header.states[capture::kUnrecovered].failure == number &&
                             WasNeverRecoveredFrom(raw, process, options);
    Failure failure = {
        .stack = stacks.Read(raw.origin),
        .api = file.Text(raw.api),
        .ordinal = raw.ordinal,
        .request = raw.request,
        .client = raw.client,
        .reached_program = raw.outcome == capture::Outcome::kReachedProgram || unrecovered,
        .unrecovered = unrecovered,
        .driver_refused = raw.driver_refused != 0,
        .requested = std::clamp<Bytes>(raw.requested, 0, Bytes{1} << 62),
        .gradients = stacks.GradientsAt(raw.origin),
        .driver_free =
            raw.driver_free < 0 ? std::nullopt : std::optional(file.Amount(raw.driver_free)),
        .count = unrecovered ? 1 : static_cast<uint64_t>(file.Amount(raw.count)),
        .tick = raw.tick,
        .time = file.Amount(raw.time)};
    const bool spilled = raw.outcome == capture::Outcome::kSpilled;
    ReadTensorRequest(file.Text(raw.tensor), failure, /*may_be_part=*/spilled);
    (spilled ? process.spills : process.failures).push_back(failure);
    if (spilled && header.at_spill.failure == number) process.spill = failure;
    MarkUsed(process, failure.ordinal);
    for (const auto state : {capture::kFirstOom, capture::kLatestOom, capture::kUnrecovered}) {
      if (failure.reached_program && header.states[state].failure == number) {
        frozen.insert(frozen.begin(), {failure, state, number});
      }
    }
  }
  std::ranges::stable_sort(process.failures, {}, &Failure::time);
  std::ranges::stable_sort(frozen, std::greater(), [](auto& oom) { return oom.failure.time; });
  return frozen;
}

// Sets process.oom to the last error, and gives the memory as it stood then. A running process may
// fail again while we read. If it keeps doing so, its first error stands in, which never changes.
std::shared_ptr<View> ReadOom(CaptureFile& file, StackReader& stacks, const ReadOptions& options,
                              Process& process) {
  for (int attempts = 3;; --attempts) {
    const auto frozen = ReadFailures(file, stacks, options, process);
    for (const FrozenOom& oom : frozen) {
      if (auto ledgers = ReadFrozenLedgers(file, stacks, oom.state, oom.number)) {
        process.oom = oom.failure;
        auto view = std::make_shared<View>(View{Moment::kOom});
        for (LedgerViews& ledger : *ledgers) view->ledgers.push_back(std::move(ledger.now));
        return view;
      }
      if (attempts > 0) break;
    }
    if (frozen.empty() || attempts == 0) return nullptr;
    file.RereadHeader();
  }
}

void AddCensus(std::shared_ptr<const Census> census, View& view) {
  if (!census) return;
  for (Memory& memory : view.ledgers) JoinCensus(*census, memory);
  view.census = std::move(census);
}

void AddCensusAtOom(CaptureFile& file, StackReader& stacks, const Process& process, View& view) {
  const Failure& oom = *process.oom;
  file.Require(file.header().census <= capture::CensusState::kLast);
  view.census_state = file.header().census;
  const auto census = ReadCensus(CensusPath(file.path()), stacks);
  // One that was taken for a later error would give blocks to the owners of their successors.
  const auto came_between = [&](const Failure& other) {
    return other.reached_program && oom.time < other.time && other.time <= census->time;
  };
  if (!census || std::ranges::any_of(process.failures, came_between)) return;
  census->of_earlier_error = census->time < oom.time;
  if (census->of_earlier_error) census->call = {};
  if (!census->of_earlier_error || view.census_state == capture::CensusState::kTaken) {
    AddCensus(census, view);
  }
}

// The memory as it stood at the spill that explains the most, or null.
std::shared_ptr<View> ReadSpill(CaptureFile& file, StackReader& stacks, Process& process) {
  auto ledgers = process.spill ? ReadFrozenLedgers(file, stacks, capture::kFirstSpill,
                                                   file.header().at_spill.failure)
                               : std::nullopt;
  if (!ledgers) return process.spill.reset(), nullptr;
  auto view = std::make_shared<View>(View{Moment::kOom});
  for (LedgerViews& ledger : *ledgers) view->ledgers.push_back(std::move(ledger.now));
  auto path = std::filesystem::path(file.path()).replace_extension(capture::kSpillCensusSuffix);
  AddCensus(ReadCensus(path, stacks), *view);
  return view;
}

// The census that was last asked for, or null. With one, `ledgers` become those of its moment.
std::shared_ptr<Census> ReadAnswer(CaptureFile& file, StackReader& stacks,
                                   std::vector<LedgerViews>& ledgers) {
  const uint64_t time = file.header().at_answer.failure;
  auto census = ReadCensus(
      std::filesystem::path(file.path()).replace_extension(capture::kAnswerSuffix), stacks);
  if (!census || static_cast<uint64_t>(census->time) != time) return nullptr;
  auto frozen = ReadFrozenLedgers(file, stacks, capture::kAnswer, time);
  if (!frozen) return nullptr;
  ledgers = std::move(*frozen);
  census->call = {};
  return census;
}

// The latest reading from while the process was on this GPU, or else just the latest.
const Reading* ReadingFor(const Gpu& gpu, Moment moment, const Notes& notes) {
  const auto at_context = notes.at_context.find(gpu.uuid);
  const Reading* latest = notes.latest ? &*notes.latest : nullptr;
  const bool was_there =
      latest && latest->held.contains(gpu.uuid) && latest->held.at(gpu.uuid).has_context;
  return was_there || (moment == Moment::kEnd && latest) || at_context == notes.at_context.end()
             ? latest
             : &at_context->second;
}

void ApplyNotes(const Notes& notes, Process& process) {
  process.cpu_request = notes.cpu_request;
  process.host_free = notes.host_free;
  process.step_before_spill = notes.step_before_spill;
  process.command_status = notes.command_status;
  if (process.simulation) process.simulation = notes.simulation;
  const auto& reading = process.oom && notes.at_oom ? notes.at_oom : notes.latest;
  if (reading) process.machine = reading->gpus;
  for (Gpu& gpu : process.gpus) {
    if (const MachineGpu* known = reading ? reading->Find(gpu.uuid) : nullptr) {
      gpu.smi_index = known->index;
      // With an old driver, NVML's total includes what the driver keeps.
      if (known->total > 0 && (gpu.total <= 0 || known->total < gpu.total))
        gpu.total = known->total;
    }
    // Loaded late, the library learns of a context only after an allocation in it.
    if (process.Has(capture::kLoadedLate)) continue;
    if (const auto found = notes.at_context.find(gpu.uuid); found != notes.at_context.end()) {
      gpu.context_cost = ContextBytes(gpu.uuid, process.pid, found->second);
    }
  }
}

// The last two are for the view at a failure.
void AddCards(const Process& process, const Notes& notes, View& view,
              const Failure* failure = nullptr, const std::optional<Reading>& then = {}) {
  for (const Gpu& gpu : process.gpus) {
    if (!gpu.used) continue;
    const bool failed_here = failure && failure->ordinal == gpu.ordinal;
    view.cards.push_back(AccountFor(gpu, view.MemoryOf(gpu.ordinal), process.pid,
                                    then ? &*then : ReadingFor(gpu, view.moment, notes),
                                    failed_here ? failure->driver_free : std::nullopt));
  }
}

}  // namespace

std::string UuidText(const char* prefix, const uint8_t (&uuid)[16]) {
  std::string text = absl::BytesToHexString({reinterpret_cast<const char*>(uuid), sizeof(uuid)});
  for (const size_t at : {20, 16, 12, 8}) text.insert(at, "-");
  return prefix + text;
}

bool IsAlive(CaptureFile& file) {
  const auto status = capture::StatusOf(file.header().pid);
  return status && status->state != 'Z' && status->start_ticks == file.header().start_ticks &&
         file.Text(file.header().host) == capture::HostName().view();
}

Process ReadProcess(const std::filesystem::path& capture, const ReadOptions& options,
                    const std::shared_ptr<FramePool>& frames) {
  CaptureFile file(capture);
  Notes notes = LoadNotes(capture);
  for (const auto& [name, source] : options.sources) notes.sources[name] = source;
  frames->AddSources(std::move(notes.sources));
  frames->AddCells(options.cells);
  frames->AddCells(notes.cells);
  StackReader stacks(file, *frames, options.library_symbols);
  Process process;
  process.storage = frames;
  ReadIdentity(file, process);
  if (file.header().simulation != 0) process.simulation.emplace();
  ReadStory(file, stacks, process);
  if (process.First(EventKind::kUseAfterFork)) ReadAncestor(file, *frames, process);
  auto at_oom = ReadOom(file, stacks, options, process);
  // An earlier error has been reported, and would take the place of the present.
  if (options.at_answer) at_oom = nullptr, process.oom.reset();
  if (at_oom) AddCensusAtOom(file, stacks, process, *at_oom);
  const auto at_spill = ReadSpill(file, stacks, process);

  const auto latest = std::make_shared<View>(View{Moment::kEnd});
  const auto peak = std::make_shared<View>(View{Moment::kPeak});
  std::vector<LedgerViews> ledgers;
  const auto answer = options.at_answer ? ReadAnswer(file, stacks, ledgers) : nullptr;
  if (!answer) ledgers = ReadLiveLedgers(file, stacks);
  for (LedgerViews& ledger : ledgers) {
    MarkUsed(process, ledger.now.ordinal);
    latest->ledgers.push_back(std::move(ledger.now));
    peak->ledgers.push_back(std::move(ledger.at_peak));
  }
  file.Require(file.header().answer <= capture::CensusState::kLast);
  latest->census_state = options.at_answer ? file.header().answer : options.census_state;
  if (!options.census.empty()) AddCensus(ReadCensus(options.census, stacks), *latest);
  AddCensus(answer, *latest);
  process.latest = latest;
  process.at_peak = peak;

  if (options.observe && (options.was_observed || IsAlive(file))) {
    notes.sources = frames->sources();
    notes.cells = frames->CellsInUse();
    options.observe(file, process, notes);
  }
  ApplyNotes(notes, process);
  AddCards(process, notes, *latest);
  AddCards(process, notes, *peak);
  if (at_oom) AddCards(process, notes, *at_oom, &*process.oom, notes.at_oom);
  if (at_spill) AddCards(process, notes, *at_spill, &*process.spill, notes.at_spill);
  process.at_spill = at_spill;
  process.at_oom = at_oom;

  const Moment moment = options.moment.value_or(Moment::kOom);
  const bool at_peak =
      moment == Moment::kPeak || (moment == Moment::kOom && process.state == ProcessState::kExited);
  process.shown = moment == Moment::kOom && at_oom ? process.at_oom : at_peak ? peak : latest;
  return process;
}

}  // namespace gpuwatch
