#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/devices/selection.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

// A library calls the wrapped model, or the user's override of one of its methods does.
const Frame* LibraryThatReplicates(const Stack& stack) {
  const auto wrapper = std::ranges::find_if(stack.frames, [](const Frame* frame) {
    return frame->Is("/torch/nn/parallel/data_parallel.py", "forward");
  });
  const auto library = std::find_if(wrapper, stack.frames.end(), [](const Frame* frame) {
    return frame->code == Code::kFramework && !frame->In("/torch/") &&
           !frame->In("/accelerate/utils/");
  });
  if (library == stack.frames.end()) return nullptr;
  const bool trains = (*library)->In("/trainer") || (*library)->In("lightning");
  return trains && !UserCodeHas(stack, "DataParallel") ? *library : nullptr;
}

// The one with most room, counting what this process holds as room.
const MachineGpu* Roomiest(const Process& process) {
  const MachineGpu* best = nullptr;
  Bytes most = 0;
  for (const MachineGpu& gpu : process.machine) {
    Bytes room = gpu.free;
    for (const Tenant& tenant : gpu.tenants) room += tenant.pid == process.pid ? tenant.bytes : 0;
    if (std::ranges::count(process.gpus, gpu.uuid, &Gpu::uuid) > 0 &&
        (!best || room > most + kGiB)) {
      best = &gpu;
      most = room;
    }
  }
  return best;
}

}  // namespace

std::optional<Finding> ImplicitDataParallel(const Process& process) {
  for (const Event& event : process.story) {
    const bool is_use = event.kind == EventKind::kContext || event.kind == EventKind::kUse;
    const Frame* library =
        is_use && process.gpus.size() > 1 ? LibraryThatReplicates(*event.stack) : nullptr;
    if (!library) continue;
    std::vector<std::string> names;
    for (const Gpu& gpu : process.gpus) names.push_back(Name(gpu));
    const std::string who = FrameworkOf(*event.stack) == Framework::kTrainer
                                ? "Trainer"
                                : library->short_file.substr(0, library->short_file.find('/'));
    Finding finding = {
        .cause = "implicit-data-parallel",
        .summary =
            absl::StrFormat("%s copies the model onto all %d visible GPUs, without being asked.",
                            who, names.size()),
        .stack = event.stack,
        .evidence = {
            absl::StrCat("It wrapped the model in DataParallel, over ", List(names), "."),
            absl::StrFormat(
                "Each step takes a batch for each GPU, so the batch size is multiplied by %d.",
                names.size())}};
    const std::string cost = absl::StrFormat(
        "for the same batch as now, multiply gradient_accumulation_steps by %d", names.size());
    if (IsScheduled(process)) {
      finding.fixes.push_back({"ask the scheduler for one GPU", cost});
    } else {
      const MachineGpu* gpu = Roomiest(process);
      finding.fixes.push_back(
          {gpu ? SelectingCommand(process, *gpu) : "CUDA_VISIBLE_DEVICES=" + process.gpus[0].uuid,
           "before the command, to use one GPU; " + cost});
    }
    finding.fixes.push_back({absl::StrFormat("torchrun --nproc-per-node %d", names.size()),
                             "in place of python, to use them all with a process each"});
    return finding;
  }
  return std::nullopt;
}

}  // namespace gpuwatch
