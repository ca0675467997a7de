#include "report/verdict/limits.h"

#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "report/reader/typed.h"

namespace gpuwatch {

Bytes ParseLimit(const std::string& option, const std::string& typed) try {
  if (typed.find(',') != std::string::npos) {
    throw std::runtime_error("a comma can mean two things, so write it as in 1.5GiB or 1500MiB");
  }
  return static_cast<Bytes>(ParseSize(absl::AsciiStrToLower(typed)));
} catch (const std::runtime_error& error) {
  throw std::runtime_error(option + ": " + error.what());
}

GrowthLimit ParseGrowthLimit(const std::string& typed) {
  auto number = absl::StripAsciiWhitespace(typed);
  if (!absl::ConsumeSuffix(&number, "%")) return {.bytes = ParseLimit("--max-growth", typed)};
  double percent = 0;
  if (absl::SimpleAtod(number, &percent) && percent >= 0 && percent <= 1e6)
    return {.percent = percent};
  throw std::runtime_error("--max-growth: '" + typed + "' is not a percentage such as 2.5%");
}

}  // namespace gpuwatch
