#include "absl/strings/str_cat.h"
#include "report/advice/clients.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

// llama.cpp's own programs take options. Any other that uses its library sets parameters.
bool TakesOptions(const Stack& stack) {
  return stack.Find(
      [](const Frame& frame) { return BaseName(frame.module).starts_with("llama-"); });
}

}  // namespace

void AdviseForLlamaCpp(const Facts& facts, const Blocks& blocks, Finding& finding) {
  finding.wont_help = "";
  if (finding.cause == Cause::kOtherProcess) return;
  const auto setting = [&](const char* option, const char* parameter) {
    return std::string(TakesOptions(*facts.now.stack) ? option : parameter);
  };
  const Advice fewer_layers = {"lower " + setting("--n-gpu-layers", "n_gpu_layers"),
                               "so that the CPU runs the other layers, which is slower", kRounding};
  // The largest share of this memory that would have fitted. More is allocated after it.
  const Bytes bytes = Total(blocks) + (finding.stack == facts.now.stack ? facts.now.requested : 0);
  const auto to_fit = [&](const char* of) {
    if (bytes <= facts.Gap()) return std::string();
    return absl::StrCat(" to less than ", Percent(bytes - facts.Gap(), bytes), " of ", of);
  };
  const std::string share = to_fit("its value");
  switch (finding.cause) {
    case Cause::kWeightsTooBig:
      finding.fixes = {{fewer_layers.action + to_fit("the layers that it tried"),
                        fewer_layers.detail, kRounding},
                       {"use a file that is quantised to fewer bits, such as Q4_K_M",
                        "which loses some accuracy", kChangesResults}};
      finding.wont_help = "a shorter context, a smaller batch";
      break;
    case Cause::kPreallocation:
      finding.fixes = {
          {"lower " + setting("--ctx-size", "n_ctx") + share,
           "since the cache has room for that many tokens; longer texts then don't fit",
           kChangesResults},
          Advice{setting("--cache-type-k q8_0 --cache-type-v q8_0",
                         "type_k and type_v = GGML_TYPE_Q8_0, with flash attention"),
                 "which nearly halves the cache if it has 16 bits now, and loses a little accuracy",
                 kChangesResults}
              .If(bytes * 15 / 32 >= facts.Gap()),
          {setting("--no-kv-offload", "offload_kqv = false"),
           "which keeps the cache in host memory, and is slower", kRounding}};
      break;
    case Cause::kStepTooBig:
      finding.fixes = {{"lower " + setting("--ubatch-size", "n_ubatch") + share,
                        "so that it reads a prompt in smaller pieces, which is slower", kRounding},
                       fewer_layers};
      break;
    default:
      finding.fixes = {fewer_layers};
  }
}

}  // namespace gpuwatch
