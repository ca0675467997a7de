#include "tools/simgpu/values/choices.h"

#include <algorithm>
#include <vector>

#include "tools/simgpu/values/store.h"
#include "tools/simgpu/values/twins.h"

namespace gpuwatch::simgpu::values {
namespace {

// Special tokens are at the ends of a vocabulary, and beam search joins several vocabularies into
// one row. This share of a row, the golden section, is far from every simple fraction of it.
constexpr double kFirstChoice = 0.382;

}  // namespace

std::optional<Choice> Choice::Of(const Operator& op, std::span<const pytorch::Value> arguments) {
  const pytorch::Tensor& scores = *arguments[0].tensor();
  const pytorch::Sizes sizes = scores.sizes();
  const auto dim = std::ranges::find(op.parameters, "dim", &Operator::Parameter::name);
  const bool samples = op.kind == Operator::Kind::kSamples;
  if (scores.count() == 0 || (dim == op.parameters.end() && !samples)) return std::nullopt;

  const pytorch::Value given = samples ? pytorch::Value() : arguments[dim - op.parameters.begin()];
  Choice choice;
  choice.candidates_ = scores.count();
  // A router's or an order's choices are shared out. A classifier may well give one answer to all.
  if (op.entry->name() == "aten::topk" || op.entry->name() == "aten::sort") {
    choice.certainty_ = Certainty::kSpread;
  }
  if (!sizes.empty() && (samples || !given.is_none())) {
    // A dimension that is out of range makes the call itself fail.
    const auto rank = std::ssize(sizes);
    const int64_t along = samples ? rank - 1 : static_cast<int64_t>(given.payload) % rank + rank;
    choice.candidates_ = sizes[along % rank];
    for (const int64_t size : sizes.subspan(along % rank + 1)) choice.stride_ *= size;
  }
  choice.rows_ = scores.count() / choice.candidates_;
  return choice;
}

bool Choice::MakeUp(std::span<const pytorch::Value> results) const {
  const pytorch::Tensor& chosen = *results.back().tensor();
  if (!IsSmall(chosen) || chosen.dtype() != pytorch::Dtype::kInt64) return false;
  const int64_t per_row = chosen.count() / rows_;
  const auto first = static_cast<int64_t>(kFirstChoice * static_cast<double>(candidates_));
  std::vector<int64_t> positions(chosen.count());
  for (int64_t i = 0; i < chosen.count(); ++i) {
    const int64_t row = i / (stride_ * per_row) * stride_ + i % stride_;
    positions[i] = (first + row * per_row + i / stride_ % per_row) % candidates_;
  }
  Track(*chosen.storage());
  Write(Elements(chosen), positions.data(), certainty_);

  const pytorch::Tensor& scores = *results.front().tensor();
  if (&scores != &chosen && IsSmall(scores)) {
    const Elements place(scores);
    Track(*scores.storage());
    Write(place, std::vector<char>(place.Bytes()).data(), Certainty::kMadeUp);
  }
  return true;
}

}  // namespace gpuwatch::simgpu::values
