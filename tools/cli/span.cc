#include "interpose/capture/span.h"

#include <cstring>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "interpose/capture/places.h"
#include "report/formats/text_parts.h"
#include "report/model/words.h"
#include "report/reader/process_reader.h"
#include "report/reader/stack_reader.h"
#include "tools/cli/python_commands.h"
#include "tools/simgpu/spec.h"

namespace gpuwatch {
namespace {

struct Use {
  Millis time;
  Ordinal ordinal;
  const Stack* stack;
  std::string what;
};

// Pinned memory can be had with no GPU current.
std::string GpuName(const Process& process, Ordinal ordinal) {
  const Gpu* gpu = process.GpuOf(ordinal);
  return gpu ? Name(*gpu) : "a GPU";
}

std::optional<Use> FirstUse(const capture::Span& span, const Process& process,
                            StackReader& stacks) {
  std::vector<Use> uses;
  for (size_t i = span.events_before; i < process.story.size(); ++i) {
    if (const Event& event = process.story[i]; event.kind == EventKind::kContext) {
      uses.push_back({event.time, event.ordinal, event.stack, "made a CUDA context"});
    }
  }
  if (const auto& first = span.first; first.bytes > 0) {
    uses.push_back({first.time, first.ordinal, stacks.Read(first.origin), "allocated memory"});
  }
  for (const Failure& failure : process.failures) {
    // The clock is coarse: a failure at the very start may be the last test's.
    if (failure.time > span.began || (failure.time == span.began && failure.reached_program)) {
      uses.push_back({failure.time, failure.ordinal, failure.stack, "tried to allocate memory"});
    }
  }
  if (uses.empty()) return std::nullopt;
  return *std::ranges::min_element(uses, {}, &Use::time);
}

// With the excess, since two sizes that differ may be rounded to the same.
std::string Comparison(Bytes peak, Bytes limit) {
  return absl::StrCat(Size(peak), ", which is ", Size(peak - limit), " over its limit of ",
                      Size(limit));
}

}  // namespace

int SpanCommand(const Command& arguments) {
  capture::Span span;
  if (arguments.size() < 2 || arguments.size() > 3 || arguments[1].size() != 2 * sizeof(span)) {
    throw std::runtime_error("span: this is for gpuwatch's Python package to call");
  }
  memcpy(&span, absl::HexStringToBytes(arguments[1]).data(), sizeof(span));
  std::optional<Bytes> limit;
  if (arguments.size() == 3) limit = simgpu::ParseSize(absl::AsciiStrToLower(arguments[2]));
  if (arguments[0].empty() || (limit && span.peak <= *limit)) return 0;

  const auto frames = std::make_shared<FramePool>();
  const Process process = ReadProcess(arguments[0], {}, frames);
  CaptureFile file(arguments[0]);
  StackReader stacks(file, *frames, /*library_symbols=*/false);
  Page page(/*colour=*/false);
  if (limit) {
    page.Line(absl::StrCat("On ", GpuName(process, span.at_peak.ordinal), " the test peaked at ",
                           Comparison(span.peak, *limit), "."));
    page.Line(absl::StrCat("It got there with ", Size(span.at_peak.bytes), " at"));
    WritePlace(*stacks.Read(span.at_peak.origin), /*with_library=*/true, page);
  } else if (const auto use = FirstUse(span, process, stacks)) {
    page.Line(
        absl::StrCat("The test used ", GpuName(process, use->ordinal), ": it ", use->what, " at"));
    WritePlace(*use->stack, /*with_library=*/true, page);
  } else {
    return 0;
  }
  if (process.simulation) page.Line("This ran on a simulated GPU.");
  std::cout << page.text();
  return capture::kViolationStatus;
}

}  // namespace gpuwatch
