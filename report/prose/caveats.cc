#include "report/prose/caveats.h"

#include "absl/strings/str_cat.h"
#include "report/prose/words.h"

namespace gpuwatch {

namespace {

constexpr OpaquePool kCuPy = {"CuPy", "cupy.cuda.set_allocator(None)"};
constexpr OpaquePool kJax = {"JAX", "XLA_PYTHON_CLIENT_ALLOCATOR=platform"};
constexpr OpaquePool kTensorFlow = {"TensorFlow", "TF_GPU_ALLOCATOR=cuda_malloc_async"};
constexpr OpaquePool kOnnxRuntime = {"ONNX Runtime", nullptr};

const OpaquePool* KnownPoolOf(const Site& site) {
  if (site.layer != Layer::kDevice || site.pooled || site.backs_tensors) return nullptr;
  if (site.client == Client::kCuPy) return &kCuPy;
  if (site.client == Client::kJax) return &kJax;
  if (site.client == Client::kOnnxRuntime) return &kOnnxRuntime;
  if (site.client != Client::kXla) return nullptr;
  return site.stack->Has(Tag::kTensorFlow) ? &kTensorFlow : &kJax;
}

}  // namespace

std::string CensusCaveat(const Process& process) {
  using capture::CensusState;
  const View& view = *process.shown;
  if (view.census) {
    return view.census->complete ? ""
                                 : "The search for variables ran out of time, so some of the "
                                   "memory has no owner here.";
  }
  const bool was_wanted = view.moment == Moment::kOom || view.census_state != CensusState::kNone;
  if (!was_wanted) return "";
  const std::string none = "No variables are named, because ";
  switch (view.census_state) {
    case CensusState::kNone:
      if (process.format_version == 1) return none + "an earlier gpuwatch wrote this capture.";
      return none + (process.python_version.empty()
                         ? "this isn't a Python program."
                         : "the request wasn't for PyTorch's tensors or JAX's arrays.");
    case CensusState::kAwaited:
      return none + "PyTorch didn't raise this error in Python.";
    case CensusState::kTaking:
      return none + "the search for them hadn't finished.";
    case CensusState::kTaken:
      return none + "the capture's .census file is missing or damaged.";
    case CensusState::kSwitchedOff:
      return none + "GPUWATCH_CENSUS_SECONDS is 0.";
    case CensusState::kNoCopy:
      return none + "the system refused to make the copy of the process in which they are found.";
    case CensusState::kFailed:
      return none + "the search for them failed.";
    case CensusState::kTimedOut:
      return none + "the search for them took too long.";
    case CensusState::kInterrupted:
      return none + "Ctrl-C stopped the search for them.";
    case CensusState::kPinnedMemory:
      return none + "they are found in a copy of the process, and its pinned memory couldn't be " +
             "kept out of that copy.";
  }
  return "";
}

const char* OpaquePoolOf(const Site& site) {
  return KnownPoolOf(site) ? KnownPoolOf(site)->name : nullptr;
}

std::vector<OpaquePool> OpaquePools(const Process& process) {
  std::vector<OpaquePool> pools;
  for (const OpaquePool* known : {&kCuPy, &kJax, &kTensorFlow, &kOnnxRuntime}) {
    OpaquePool pool = *known;
    for (const Memory& memory : process.at_peak->ledgers) {
      for (const Site& site : memory.sites)
        pool.peak += KnownPoolOf(site) == known ? site.live.bytes : 0;
    }
    if (pool.peak > 0) pools.push_back(pool);
  }
  return pools;
}

std::vector<std::string> CaveatsOf(const Process& process) {
  std::vector<std::string> caveats;
  const auto add = [&](bool holds, const std::string& caveat) {
    if (holds) caveats.push_back(caveat);
  };
  const auto simulation = process.simulation.value_or(SimulationNotes{});
  add(process.simulation.has_value(),
      absl::StrCat("This ran on a simulated GPU, which computes nothing.",
                   simulation.zero_reads == 0 ? ""
                                              : " The program read zeros in place of results, so "
                                                "its sizes may differ on hardware."));
  add(!simulation.unsupported.empty(),
      "The simulation couldn't serve " + simulation.unsupported + ".");
  add(!process.fault.empty(),
      "The capture is incomplete. Recording stopped early: " + process.fault + ".");
  add(process.Has(capture::kUnknownPython),
      "Python " + process.python_version +
          " is unknown to this gpuwatch, so only native frames are shown.");
  add(process.Has(capture::kUnknownJax),
      "This release of JAX is unknown to this gpuwatch, so its arrays aren't shown, and an error "
      "inside its pool gets no report. A newer gpuwatch may know it.");
  add(process.Has(capture::kLoadedLate),
      "gpuwatch was loaded into a running process, so it sees only PyTorch's tensors and calls to "
      "the shared CUDA runtime. It can't see what cuBLAS, cuDNN, NCCL, CuPy or JAX take from the "
      "driver, which it counts as CUDA context or unexplained, nor the line that started CUDA or "
      "set CUDA_VISIBLE_DEVICES.");
  add(!CensusCaveat(process).empty(), CensusCaveat(process));
  add(process.Has(capture::kMergedCode),
      absl::StrCat("One line called more than ", Count(capture::kMaxCallees, "different function"),
                   ", as generated code does. The later ones are shown as <merged>."));
  add(process.Has(capture::kNoUnwinder),
      "libunwind.so.8 is missing, so native stacks have one frame each.");
  add(process.Has(capture::kMergedSites),
      "There were too many sites: the later ones are merged into one with no line.");
  add(process.Has(capture::kUnlistedBlocks),
      "There were too many live allocations: the later ones' bytes are counted, but not their "
      "ages.");
  add(process.Has(capture::kCutStacks), absl::StrCat("Stacks were cut to their innermost ",
                                                     Count(capture::kMaxFrames, "frame"), "."));
  add(process.Has(capture::kCutStory),
      "The device story was too long, and its later repeats are left out.");
  add(process.Has(capture::kCutFailures),
      "There were too many failures to list: the later ones are counted together.");
  for (const Memory& memory : process.shown->ledgers) {
    const bool segments_only =
        memory.peak_tensors == 0 &&
        std::ranges::count(memory.sites, Client::kPyTorch, &Site::client) > 0;
    add(process.Has(capture::kLoadedLate) && memory.tensors > 0 && memory.pool == 0,
        "PyTorch's segments went unseen too, so its cache is counted in the same way.");
    add(segments_only && memory.ordinal != Ordinal::kNone,
        "PyTorch's allocator told of no tensors, so this shows its segments, not tensors.");
  }
  for (const OpaquePool& pool : OpaquePools(process)) {
    add(true, absl::StrCat(pool.name,
                           " keeps a pool that gpuwatch can't see inside: the lines shown are "
                           "those that made it grow.",
                           pool.setting ? absl::StrCat(" To see each allocation, more slowly, use ",
                                                       pool.setting, ".")
                                        : ""));
  }
  caveats.erase(std::unique(caveats.begin(), caveats.end()), caveats.end());
  return caveats;
}

}  // namespace gpuwatch
