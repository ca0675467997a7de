#include "tools/trial/target.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "interpose/capture/places.h"
#include "report/devices/selection.h"
#include "report/prose/words.h"
#include "tools/launch/installation.h"

namespace gpuwatch::trial {
namespace {

constexpr Bytes kRoomyBytes = 1024 * kGiB;

std::string Title(const simgpu::Spec& spec, const std::string& owner, const std::string& kind) {
  const size_t count = spec.busy_bytes.size();
  return absl::StrCat(owner, count > 1 ? absl::StrCat(count, " x ") : "", kind);
}

std::vector<MachineGpu> MachineGpus() {
  const char* simulation = getenv(capture::kSimulatedVariable);
  std::vector<MachineGpu> all = NvmlFor(simulation ? simulation : "").Gpus();
  // A card that is split has no figures of its own, and an integrated one has none at all.
  std::erase_if(all, [](const MachineGpu& gpu) { return gpu.total <= 0; });
  return all;
}

// Those that a program started from here would see, in its order.
std::vector<MachineGpu> Visible(const std::vector<MachineGpu>& all) {
  const char* list = getenv(capture::kVisibleDevices);
  if (!list) return all;
  std::vector<MachineGpu> visible;
  for (const Selector& selector : AsCudaReads(list)) {
    const auto gpu = std::ranges::find_if(all, [&](auto& one) { return selector.Names(one); });
    if (gpu == all.end()) break;
    visible.push_back(*gpu);
  }
  return visible;
}

std::optional<Target> CopyOf(std::vector<MachineGpu> gpus) {
  if (gpus.empty()) return std::nullopt;
  const MachineGpu first = gpus.front();
  // The simulated GPUs are all alike, and a process sees only one MIG instance.
  std::erase_if(gpus, [&](const MachineGpu& gpu) { return gpu.name != first.name; });
  gpus.resize(first.parent_uuid.empty() ? std::min<size_t>(gpus.size(), simgpu::kMaxCards) : 1);

  const CardModel* model = FindCard(first.name);
  simgpu::Spec spec;
  if (model) spec = simgpu::ParseSpec(model->name);
  spec.card_bytes = first.total;
  if (first.capability > 0) spec.capability = first.capability;
  spec.busy_bytes.clear();
  for (const MachineGpu& gpu : gpus) {
    spec.busy_bytes.push_back(
        std::max<Bytes>(static_cast<Bytes>(spec.usable_bytes()) - gpu.free, 0));
  }
  return Target{
      spec, Title(spec, "this machine's ", first.name), {}, !getenv(capture::kSimulatedVariable)};
}

}  // namespace

Bytes Target::RoomOn(size_t gpu) const {
  const uint64_t busy = spec.busy_bytes[std::min(gpu, spec.busy_bytes.size() - 1)];
  return static_cast<Bytes>(spec.usable_bytes() - std::min(busy, spec.usable_bytes()));
}

std::optional<Target> FindTarget(const std::optional<std::string>& option) {
  if (!option) return CopyOf(Visible(MachineGpus()));
  if (option->size() == 1 && absl::ascii_isdigit(option->front())) {
    throw std::runtime_error(
        "--gpu takes a kind of card, such as t4 or 8GiB. To ask about one of this machine's, leave "
        "it out and set CUDA_VISIBLE_DEVICES=" +
        *option);
  }
  const simgpu::Spec spec = simgpu::ParseSpec(*option);
  if (spec.mig_instances > 0) {
    throw std::runtime_error("--gpu: for a MIG instance, give its own size, as in --gpu 10GiB");
  }
  const std::string kind = spec.model ? std::string(spec.model->title)
                                      : Size(static_cast<Bytes>(spec.card_bytes)) + " GPU";
  return Target{spec, Title(spec, "the ", kind)};
}

std::optional<Target> FindWholeTarget(const std::optional<std::string>& option) {
  const char* list = getenv(capture::kVisibleDevices);
  if (!list) return FindTarget(option);
  if (option) {
    // With one card named, the variable is about this machine's, and would only hide it.
    auto target = FindTarget(option);
    if (target && target->spec.busy_bytes.size() > 1) target->visible_devices = list;
    return target;
  }
  const std::vector<MachineGpu> all = MachineGpus();
  const std::vector<MachineGpu> visible = Visible(all);
  auto part = CopyOf(visible);
  auto whole = CopyOf(all);
  if (!whole || whole->spec.busy_bytes.size() != all.size()) return part;
  if (part) whole->title = part->title;
  // The simulated GPUs have UUIDs of their own.
  const auto number = [&](std::string* text, const MachineGpu& gpu) {
    absl::StrAppend(text, std::ranges::find(all, gpu.uuid, &MachineGpu::uuid) - all.begin());
  };
  whole->visible_devices = visible.empty() ? list : absl::StrJoin(visible, ",", number);
  return whole;
}

simgpu::Spec Roomy(simgpu::Spec spec) {
  spec.card_bytes = kRoomyBytes;
  spec.busy_bytes.assign(std::max<size_t>(spec.busy_bytes.size(), 1), 0);
  return spec;
}

}  // namespace gpuwatch::trial
