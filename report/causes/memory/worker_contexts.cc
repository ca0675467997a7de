#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

struct Worker {
  const Process* process;
  const Stack* stack;
  Bytes context;
};

// The children that made a context on this card and hold little else there, by the line that did.
std::map<const Frame*, std::vector<Worker>> WorkersOn(const std::string& uuid, const Host& host) {
  std::map<const Frame*, std::vector<Worker>> lines;
  for (const Process* process : host) {
    const auto gpu = std::ranges::find(process->gpus, uuid, &Gpu::uuid);
    const auto made = std::ranges::find_if(process->story, [&](const Event& event) {
      return gpu != process->gpus.end() && event.kind == EventKind::kContext &&
             event.ordinal == gpu->ordinal;
    });
    if (made == process->story.end()) continue;
    // A rank's workers inherit its number. One that has its number to itself is a real rank.
    const bool real_rank =
        process->rank && std::ranges::count(host, process->rank, &Process::rank) == 1;
    const Bytes context = gpu->context_cost.value_or(0);
    if (!real_rank && process->latest->MemoryOf(gpu->ordinal).peak_footprint <=
                          std::max(context / 2, 64 * kMiB)) {
      lines[made->stack->user].push_back({process, made->stack, context});
    }
  }
  return lines;
}

}  // namespace

std::optional<Finding> WorkerContexts(const Host& host) {
  const Process* failed = FirstToFail(host);
  const Card* card = failed ? failed->at_oom->CardOf(failed->oom->ordinal) : nullptr;
  if (!card) return std::nullopt;
  for (const auto& [line, workers] : WorkersOn(card->gpu.uuid, host)) {
    // One that had ended by then held nothing.
    Bytes bytes = 0;
    int64_t count = 0;
    for (const Worker& worker : workers) {
      const bool there = card->visibility == Visibility::kPidsHidden ||
                         std::ranges::count(card->others, worker.process->pid, &Tenant::pid) > 0 ||
                         worker.process == failed;
      bytes += there ? worker.context : 0;
      count += there;
    }
    const bool measured = bytes > 0;
    if (!measured) bytes = card->breakdown.other_processes;
    if (count < 2 || 10 * bytes < card->gpu.total) continue;
    const Stack& stack = *workers.front().stack;
    const bool loader = stack.Has(Tag::kDataLoader);
    const bool allocates = std::ranges::any_of(
        workers, [](const Worker& worker) { return worker.process->First(EventKind::kUse); });
    Finding finding = {
        .cause = Cause::kWorkerContexts,
        .summary = "each of these workers starts CUDA for itself, and pays for a context.",
        .stack = &stack,
        .evidence =
            {measured ? absl::StrFormat(
                            "Their contexts take %s of the card's %s, and they hold little else.",
                            Size(bytes), Size(card->gpu.total))
                      : absl::StrFormat(
                            "They hold little else, and other processes take %s of the card.",
                            Size(bytes))},
        .fixes = {allocates
                      ? Advice{"keep CUDA out of the workers: return CPU tensors from this line, "
                               "and move them in the main process"}
                      : Advice{"skip this line in the workers",
                               loader ? "which never use the GPU; in one of them, "
                                        "torch.utils.data.get_worker_info() is not None"
                                      : "which never use the GPU"},
                  {loader ? "DataLoader(num_workers=0)" : "start fewer workers",
                   "which is slower"}},
        .wont_help = "torch.cuda.empty_cache()",
        .explains_oom = true,
        .likely = !measured,
        .standing = {Standing::kAvoidable, bytes}};
    for (const Worker& worker : workers) finding.processes.push_back(worker.process);
    return finding;
  }
  return std::nullopt;
}

}  // namespace gpuwatch
