#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

struct Reserver {
  const char* name;
  std::vector<std::string_view> paths;  // parts of its frames' files
  Fix fix;
};

const Reserver* ReserverOn(const Stack& stack) {
  static const Reserver kReservers[] = {
      {"TensorFlow",
       {"/tensorflow/", "/libtensorflow_"},
       {"TF_FORCE_GPU_ALLOW_GROWTH=true",
        "before the command, so that it takes only what it uses"}},
      {"JAX",
       {"/jax/", "/jaxlib/", "/xla_cuda_plugin"},
       {"XLA_PYTHON_CLIENT_PREALLOCATE=false",
        "before the command, so that it takes only what it uses"}},
      {"vLLM",
       {"/vllm/"},
       {"LLM(..., gpu_memory_utilization=0.4)",
        "or whatever share leaves room; it then serves fewer requests at once"}},
      {"SGLang",
       {"/sglang/"},
       {"--mem-fraction-static 0.4",
        "or whatever share leaves room; it then serves fewer requests at once"}},
  };
  for (const Reserver& reserver : kReservers) {
    if (std::ranges::any_of(reserver.paths, [&](auto path) { return stack.In(path); }))
      return &reserver;
  }
  return nullptr;
}

}  // namespace

std::optional<Finding> Preallocation(const Oom& oom) {
  if (oom.failure.request == Request::kPinned) return std::nullopt;
  std::map<const Reserver*, Blocks> reserved;
  std::vector<const Reserver*> by_site;
  for (const Site& site : oom.memory.sites)
    by_site.push_back(site.live.bytes > 0 ? ReserverOn(*site.stack) : nullptr);
  // A server's weights are not a reservation.
  for (const capture::Block* block : oom.BlocksWhere(
           [](const capture::Block&, Phase phase) { return phase != Phase::kWeights; })) {
    if (by_site[block->site]) reserved[by_site[block->site]].push_back(block);
  }
  for (const auto& [reserver, blocks] : reserved) {
    if (oom.Share(Total(blocks)) <= 0.5 || reserver == ReserverOn(*oom.failure.stack)) continue;
    return Finding{
        .cause = "preallocation",
        .summary = absl::StrFormat("%s reserved most of the GPU in advance, and left too little "
                                   "for the rest of the program.",
                                   reserver->name),
        .stack = oom.MainStack(blocks),
        .evidence = {absl::StrFormat(
            "It holds %s of the card's %s. How much of that it uses can't be seen from outside.",
            Size(Total(blocks)), Size(oom.card.gpu.total))},
        .fixes = {reserver->fix},
        .wont_help = "torch.cuda.empty_cache()",
        .weight = oom.WeightOfWaste(Total(blocks))};
  }
  return std::nullopt;
}

}  // namespace gpuwatch
