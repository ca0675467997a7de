#include "tools/simgpu/spec.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <stdexcept>
#include <string>

#include "report/reader/typed.h"

namespace gpuwatch::simgpu {
namespace {

constexpr uint64_t kMinCardBytes = 16 * kMiB;

[[noreturn]] void Fail(const std::string& cause) { throw std::runtime_error(cause); }

int ParseNumber(std::string_view text, const std::string& what, int least, int most) {
  text = Trimmed(text);
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least || number > most) {
    Fail(what + " must be from " + std::to_string(least) + " to " + std::to_string(most) +
         ", not " + Quoted(text));
  }
  return number;
}

int ParseMillis(std::string_view text) {
  constexpr double kLongest = 600'000;
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view unit = Trimmed(text.substr(end - text.data()));
  const double millis = unit == "s" ? number * 1000 : number;
  if (error != std::errc() || (unit != "s" && unit != "ms") || !(millis >= 0)) {
    Fail(Quoted(text) + " is not a time such as 300ms or 2s");
  }
  if (millis > kLongest) Fail(Quoted(text) + " is over the limit of 600s");
  return static_cast<int>(std::lround(millis));
}

bool ParseChoice(const std::string& name, const std::string& value, const std::string& off,
                 const std::string& on) {
  if (value != off && value != on) {
    Fail(name + " must be " + on + " or " + off + ", not " + Quoted(value));
  }
  return value == on;
}

int ParseCapability(std::string_view text) {
  const size_t dot = std::min(text.find('.'), text.size());
  const int major = ParseNumber(text.substr(0, dot), "a capability's first number", 5, 15);
  if (dot == text.size()) return 10 * major;
  return 10 * major + ParseNumber(text.substr(dot + 1), "a capability's second number", 0, 9);
}

void SetSize(std::string_view text, Spec& spec) {
  spec.card_bytes = ParseSize(text);
  if (spec.card_bytes < kMinCardBytes) Fail("a GPU needs at least 16MiB");
}

void ParseCards(std::string_view term, Spec& spec) {
  int cards = 1;
  // The x of "rtx" follows no number.
  if (const size_t times = term.find_first_not_of("0123456789 ");
      times != std::string_view::npos && term[times] == 'x') {
    cards = ParseNumber(term.substr(0, times), "the number of GPUs", 1, kMaxCards);
    term.remove_prefix(times + 1);
  }
  spec.busy_bytes.resize(cards);
  spec.model = FindCard(term);
  if (spec.model != nullptr) {
    spec.card_bytes = spec.model->total_mib * kMiB;
    spec.context_bytes = spec.model->context_mib * kMiB;
    spec.capability = spec.model->capability;
    return;
  }
  if (FindCard(std::string(term) + "-40") == FindCard("a100-40")) {
    Fail("the A100 comes in two sizes, so write a100-40 or a100-80");
  }
  if (!term.empty() && std::isalpha(static_cast<unsigned char>(term.front())) != 0) {
    Fail(Quoted(term) + " is not a size, nor a card that gpuwatch knows. Give its memory, as in " +
         "8GiB, or use one of " + CardNames());
  }
  try {
    SetSize(term, spec);
  } catch (const std::runtime_error& error) {
    Fail(error.what() + ("; the cards with a name are " + CardNames()));
  }
}

void ParseBusy(const std::string& name, const std::string& value, Spec& spec) {
  const std::string_view index = std::string_view(name).substr(4);
  if (index.empty() && spec.busy_bytes.size() > 1) Fail("busy must name a GPU, as in busy0");
  const int card = index.empty() ? 0 : ParseNumber(index, "the GPU after busy", 0, kMaxCards - 1);
  if (card >= static_cast<int>(spec.busy_bytes.size())) {
    Fail(Quoted(name) + " names a GPU that doesn't exist; the last is " +
         std::to_string(spec.busy_bytes.size() - 1));
  }
  if (spec.busy_bytes[card] != 0) Fail("busy" + std::to_string(card) + " is given twice");
  spec.busy_bytes[card] = ParseSize(value);
  if (spec.busy_bytes[card] > spec.card_bytes) Fail(Quoted(name) + " is more than the GPU has");
}

void ParseSetting(const std::string& name, const std::string& value, Spec& spec) {
  if (name.starts_with("busy")) {
    ParseBusy(name, value, spec);
  } else if (name == "context") {
    spec.context_bytes = ParseSize(value);
  } else if (name == "capability") {
    spec.capability = ParseCapability(value);
  } else if (name == "workspace") {
    spec.convolution_workspace = ParseChoice(name, value, "off", "on");
  } else if (name == "kernel") {
    spec.kernel_bytes = ParseSize(value);
  } else if (name == "nvml") {
    spec.nvml_attach_millis = ParseMillis(value);
  } else if (name == "host-pages") {
    spec.host_pages = ParseChoice(name, value, "off", "on");
  } else if (name == "oversubscribe") {
    spec.oversubscribes = ParseChoice(name, value, "off", "on");
  } else if (name == "mps") {
    spec.mps = ParseChoice(name, value, "off", "on");
  } else if (name == "mig") {
    spec.mig_instances = ParseNumber(value, "mig", 1, kMaxInstances);
  } else if (name == "order") {
    spec.reversed_order = ParseChoice(name, value, "normal", "reversed");
  } else if (name == "pids") {
    spec.hidden_pids = ParseChoice(name, value, "visible", "hidden");
  } else {
    Fail("unknown term " + Quoted(name) +
         "; the terms are busyN, capability, context, host-pages, kernel, mig, mps, nvml, order, "
         "oversubscribe, pids, size and workspace");
  }
}

Spec ParseTerms(std::string_view text) {
  Spec spec;
  std::map<std::string, std::string> settings;
  while (!text.empty()) {
    const size_t comma = std::min(text.find(','), text.size());
    const std::string_view term = Trimmed(text.substr(0, comma));
    text.remove_prefix(std::min(comma + 1, text.size()));
    if (term.empty()) continue;
    if (const size_t equals = term.find('='); equals != std::string_view::npos) {
      const std::string_view name = Trimmed(term.substr(0, equals));
      if (!settings.emplace(name, Trimmed(term.substr(equals + 1))).second) {
        Fail(Quoted(name) + " is given twice");
      }
    } else if (spec.card_bytes == 0) {
      ParseCards(term, spec);
    } else {
      Fail("unknown term " + Quoted(term) + "; give one size, as in 2x16GiB, then NAME=VALUE");
    }
  }
  if (spec.card_bytes == 0) Fail("it needs the GPU's size, as in 16GiB or 2x16GiB");
  // First, since busyN is checked against it.
  if (const auto size = settings.extract("size")) SetSize(size.mapped(), spec);
  for (const auto& [name, value] : settings) ParseSetting(name, value, spec);

  if (spec.mig_instances > 0 && spec.busy_bytes[0] > 0) {
    Fail("busy0 can't be used with mig, since it names no instance");
  }
  if (spec.context_bytes > spec.card_bytes / std::max(spec.mig_instances, 1)) {
    Fail("a context of " + std::to_string(spec.context_bytes / kMiB) +
         "MiB would never fit; give a smaller context=SIZE");
  }
  return spec;
}

}  // namespace

uint64_t Spec::ReservedOf(uint64_t total_bytes) const {
  if (model != nullptr && total_bytes == model->total_mib * kMiB) {
    return (model->total_mib - model->usable_mib) * kMiB;
  }
  return 0;
}

std::string SpecText(const Spec& spec) {
  const auto size = [](uint64_t bytes) { return std::to_string(bytes) + "b"; };
  std::string text = std::to_string(spec.busy_bytes.size()) + "x";
  if (spec.model != nullptr) text.append(spec.model->name).append(",size=");
  text += size(spec.card_bytes);
  const auto add = [&](const std::string& name, const std::string& value) {
    text.append(",").append(name).append("=").append(value);
  };
  for (size_t card = 0; card < spec.busy_bytes.size(); ++card) {
    add("busy" + std::to_string(card), size(spec.busy_bytes[card]));
  }
  add("capability",
      std::to_string(spec.capability / 10) + "." + std::to_string(spec.capability % 10));
  add("context", size(spec.context_bytes));
  add("kernel", size(spec.kernel_bytes));
  if (spec.mig_instances > 0) add("mig", std::to_string(spec.mig_instances));
  add("host-pages", spec.host_pages ? "on" : "off");
  add("mps", spec.mps ? "on" : "off");
  add("nvml", std::to_string(spec.nvml_attach_millis) + "ms");
  add("order", spec.reversed_order ? "reversed" : "normal");
  add("oversubscribe", spec.oversubscribes ? "on" : "off");
  add("pids", spec.hidden_pids ? "hidden" : "visible");
  add("workspace", spec.convolution_workspace ? "on" : "off");
  return text;
}

Spec ParseSpec(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  try {
    return ParseTerms(lower);
  } catch (const std::runtime_error& error) {
    Fail("bad simulated GPU " + Quoted(text) + ": " + error.what());
  }
}

}  // namespace gpuwatch::simgpu
