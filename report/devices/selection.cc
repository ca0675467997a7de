#include "report/devices/selection.h"

#include <charconv>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "interpose/capture/places.h"

namespace gpuwatch {
namespace {

bool IsUuid(const std::string& word) {
  return word.size() > 4 && (word.starts_with("GPU-") || word.starts_with("MIG-"));
}

std::optional<int> WholeIndex(const std::string& word) {
  int index = 0;
  const bool digits = std::ranges::all_of(word, absl::ascii_isdigit);
  return digits && absl::SimpleAtoi(word, &index) ? std::optional(index) : std::nullopt;
}

bool AddMeant(const std::string& typed, std::vector<Selector>& selectors) {
  std::string word = absl::AsciiStrToLower(typed);
  if (const auto uuid = absl::AsciiStrToUpper(word.substr(0, 4));
      IsUuid(uuid + "0") && word.size() > 4) {
    selectors.push_back({.uuid = uuid + word.substr(4)});
    return true;
  }
  if (word.starts_with("gpu")) word.erase(0, word.starts_with("gpu:") ? 4 : 3);
  if (word.empty()) return true;
  const std::vector<std::string> ends = absl::StrSplit(word, '-');
  const auto first = WholeIndex(ends.front());
  const auto last = WholeIndex(ends.back());
  if (ends.size() == 5 && ends[0].size() == 8) {
    selectors.push_back({.uuid = "GPU-" + word});
    return true;
  }
  if (ends.size() > 2 || !first || !last || *last < *first || *last - *first >= capture::kMaxGpus)
    return false;
  for (int i = 0; i <= *last - *first; ++i) selectors.push_back({*first + i});
  return true;
}

std::string Existing(const std::vector<MachineGpu>& gpus) {
  if (gpus.empty()) return "NVML finds no GPU on this machine";
  return "the GPUs are " + absl::StrJoin(gpus, ", ", [](std::string* out, const MachineGpu& gpu) {
           absl::StrAppend(out, gpu.parent_uuid.empty() ? "" : "part of ",
                           static_cast<int>(gpu.index), " (", gpu.name, ", ", gpu.uuid, ")");
         });
}

}  // namespace

bool Selector::Starts(const std::string& whole_uuid) const {
  return !index && absl::StartsWithIgnoreCase(whole_uuid, uuid);
}

std::vector<Selector> AsCudaReads(std::string_view list) {
  std::vector<Selector> selectors;
  for (const auto part : absl::StrSplit(std::string(list), ',')) {
    const std::string entry(absl::StripAsciiWhitespace(part));
    Selector selector;
    const char* digits = entry.data() + entry.starts_with('+');
    // What follows the digits is ignored.
    if (int index = 0;
        std::from_chars(digits, entry.data() + entry.size(), index).ec == std::errc{} &&
        index >= 0) {
      selector.index = index;
    } else if (IsUuid(entry)) {
      selector.uuid = entry;
    } else {
      break;
    }
    // The first entry decides between indices and UUIDs.
    if (!selectors.empty() && selectors[0].index.has_value() != selector.index.has_value()) break;
    if (std::ranges::count(selectors, selector) > 0) return {};
    selectors.push_back(selector);
  }
  return selectors;
}

Meant AsMeant(std::string_view list) {
  const std::string plain = absl::StrReplaceAll(
      std::string(list),
      {{"“", " "}, {"”", " "}, {"‘", " "}, {"’", " "}, {"，", " "}, {"\u00a0", " "}, {"–", "-"}});
  Meant meant;
  for (const auto part :
       absl::StrSplit(plain, absl::ByAnyChar(",; \t\r\n[](){}\"'"), absl::SkipEmpty())) {
    const std::string word(part);
    for (const char* nothing : {"-1", "none", "NoDevFiles", "void", "cpu"}) {
      if (absl::EqualsIgnoreCase(word, nothing)) return meant;
    }
    if (!AddMeant(word, meant.selectors) && meant.unknown.empty()) meant.unknown = word;
  }
  return meant;
}

std::optional<int> CudaIndex(const Process& process, const Gpu& gpu) {
  const auto list = process.Variable(capture::kVisibleDevices);
  if (!list) return static_cast<int>(gpu.ordinal);
  const auto selectors = AsCudaReads(*list);
  const auto position = static_cast<size_t>(gpu.ordinal);
  return position < selectors.size() ? selectors[position].index : std::nullopt;
}

std::optional<bool> Shows(const std::optional<std::string>& list, const Process& process,
                          const Gpu& gpu) {
  if (!list) return true;
  auto index = CudaIndex(process, gpu);
  if (!index && gpu.smi_index) index = static_cast<int>(*gpu.smi_index);
  for (const Selector& selector : AsCudaReads(*list)) {
    if (selector.index && !index) return std::nullopt;
    if (selector.index ? selector.index == index
                       : selector.Starts(gpu.uuid) || selector.Starts(gpu.parent_uuid)) {
      return true;
    }
  }
  return false;
}

std::vector<const MachineGpu*> ExpectedGpus(const Process& process) {
  std::vector<const MachineGpu*> expected;
  for (const Selector& selector : AsMeant(process.expected_gpus).selectors) {
    for (const MachineGpu& gpu : process.machine) {
      if (selector.Names(gpu)) expected.push_back(&gpu);
    }
  }
  return expected;
}

std::string SelectingCommand(const Process& process, const MachineGpu& gpu) {
  if (!gpu.parent_uuid.empty()) return "CUDA_VISIBLE_DEVICES=" + gpu.uuid;
  // Without the order, the index means nvidia-smi's card only where we saw that it does.
  const auto seen = std::ranges::find(process.gpus, gpu.uuid, &Gpu::uuid);
  const bool agrees =
      process.Variable(capture::kDeviceOrder) == "PCI_BUS_ID" ||
      (seen != process.gpus.end() && CudaIndex(process, *seen) == static_cast<int>(gpu.index));
  return absl::StrCat(agrees ? "" : "CUDA_DEVICE_ORDER=PCI_BUS_ID ",
                      "CUDA_VISIBLE_DEVICES=", static_cast<int>(gpu.index));
}

bool IsScheduled(const Process& process) {
  return process.Variable("SLURM_JOB_ID") || process.Variable("PBS_JOBID") ||
         process.Variable("LSB_JOBID");
}

std::vector<std::string> ResolveExpected(std::string_view list,
                                         const std::vector<MachineGpu>& gpus) {
  const auto refuse = [&](const std::string& why) {
    return std::runtime_error(absl::StrCat("--expect-gpu: ", why, "; ", Existing(gpus)));
  };
  const Meant meant = AsMeant(list);
  if (!meant.unknown.empty()) {
    throw refuse("'" + meant.unknown + "' is neither nvidia-smi's number for a GPU nor a UUID");
  }
  if (meant.selectors.empty()) throw refuse("the list names no GPU (for none, use --no-gpu)");
  std::vector<std::string> uuids;
  for (const Selector& selector : meant.selectors) {
    std::vector<std::string> matches;
    for (const MachineGpu& gpu : gpus) {
      const bool by_index =
          gpu.parent_uuid.empty() && selector.index == static_cast<int>(gpu.index);
      if (by_index || selector.Starts(gpu.uuid)) matches.push_back(gpu.uuid);
    }
    if (matches.empty()) throw refuse("there is no GPU " + selector.Text());
    if (matches.size() > 1) throw refuse("several GPUs start with " + selector.Text());
    for (const MachineGpu& gpu : gpus) {
      if (gpu.uuid == matches[0] || gpu.parent_uuid == matches[0]) uuids.push_back(gpu.uuid);
    }
  }
  return uuids;
}

}  // namespace gpuwatch
