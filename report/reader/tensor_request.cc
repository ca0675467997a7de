#include "report/reader/tensor_request.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace gpuwatch {
namespace {

struct Dtype {
  int number;  // in c10::ScalarType, whose numbers are a part of PyTorch's file format
  const char* name;
  int size;
};
constexpr Dtype kDtypes[] = {
    {0, "uint8", 1},     {1, "int8", 1},         {2, "int16", 2},          {3, "int32", 4},
    {4, "int64", 8},     {5, "float16", 2},      {6, "float32", 4},        {7, "float64", 8},
    {8, "complex32", 4}, {9, "complex64", 8},    {10, "complex128", 16},   {11, "bool", 1},
    {15, "bfloat16", 2}, {23, "float8_e5m2", 1}, {24, "float8_e4m3fn", 1}, {27, "uint16", 2},
    {28, "uint32", 4},   {29, "uint64", 8},
};

// From a word such as "results=1024".
void ReadFigure(const std::string& word, CompiledCall& call) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(word, '=');
  Bytes number = 0;
  if (!absl::SimpleAtoi(parts.second, &number)) return;
  number = std::clamp<Bytes>(number, 0, Bytes{1} << 60);
  if (parts.first == "temporaries") call.temporaries = number;
  if (parts.first == "results") call.results = number;
  if (parts.first == "replacements") call.replacements = number;
  if (parts.first == "recomputes") call.recomputes = number != 0;
}

}  // namespace

void ReadTensorRequest(const std::string& text, Failure& failure, bool may_be_part) {
  std::vector<std::string> words = absl::StrSplit(text, ' ');
  for (; words.size() > 1 && absl::StrContains(words.back(), '='); words.pop_back()) {
    ReadFigure(words.back(), failure.compiled ? *failure.compiled : failure.compiled.emplace());
  }
  failure.operation = words[0];
  if (words.size() < 2) return;
  const Dtype* dtype = std::ranges::find_if(kDtypes, [&](const Dtype& known) {
    return words[1] == std::to_string(known.number) || words[1] == known.name;
  });
  if (dtype == std::end(kDtypes)) return;
  Shape shape = {dtype->name};
  double bytes = dtype->size;
  for (size_t i = 2; i < words.size(); ++i) {
    if (!absl::SimpleAtoi(words[i], &shape.sizes.emplace_back()) || shape.sizes.back() < 1) return;
    bytes *= static_cast<double>(shape.sizes.back());
  }
  // The shape is only that of the thread's latest tensor, so it counts if it explains the request.
  // PyTorch rounds a request up to 512 bytes or, with roundup_power2_divisions, by a fraction.
  if (may_be_part && bytes < 0x1p60)
    failure.requested = std::max(failure.requested, static_cast<Bytes>(bytes));
  const auto requested = static_cast<double>(failure.requested);
  if (bytes <= requested && requested < 1.25 * bytes + 512) failure.shape = std::move(shape);
}

}  // namespace gpuwatch
