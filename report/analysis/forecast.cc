#include "report/analysis/forecast.h"

#include "absl/strings/str_format.h"
#include "report/analysis/steps.h"
#include "report/model/words.h"

namespace gpuwatch {
namespace {

constexpr int64_t kFewestSteps = 6;
// A list of scalars fills a card too, in ten million steps.
constexpr int64_t kHorizon = 200'000;
constexpr Bytes kLeastGrowth = 8 * kMiB;

// By history, not by live blocks: a process that has exited has freed its tensors.
std::optional<Forecast> Rise(const Site& site, const Steps& steps) {
  const auto& samples = site.history.samples;
  if (site.backs_tensors || samples.size() < kFewestSteps ||
      steps.number - steps.At(site.last_tick) > 2 + steps.number / 20) {
    return std::nullopt;
  }
  // The last sample may be short, so it isn't compared.
  size_t first = samples.size() - 2;
  const size_t stride = std::max<size_t>(samples.size() / 8, 1);
  while (first >= stride && samples[first - stride].ceiling < samples[first].ceiling &&
         samples[first - stride].floor < samples[first].floor) {
    first -= stride;
  }
  const Sample& start = samples[first];
  const Sample& middle = samples[(first + samples.size() - 2) / 2];
  const Sample& end = samples[samples.size() - 2];
  const int64_t span = steps.At(end.tick) - steps.At(middle.tick);
  const Bytes growth = end.floor - start.floor;
  // Warm-up slows down, and a buffer that has filled stops.
  const bool steady =
      3 * (end.floor - middle.floor) >= growth && samples.back().ceiling > end.ceiling;
  if (!steady || growth < kLeastGrowth || span < 1 ||
      steps.At(end.tick) - steps.At(start.tick) < kFewestSteps - 2 ||
      PhaseOf(*site.stack) == Phase::kWeights || IsKvCache(*site.stack)) {
    return std::nullopt;
  }
  return Forecast{
      .stack = site.stack,
      .ordinal = site.ordinal,
      .per_step = (end.floor - middle.floor) / span,
      .since_step = std::max<int64_t>(steps.At(first < stride ? site.first_tick : start.tick), 1)};
}

std::optional<Forecast> ForecastOf(const Memory& memory, const Card& card, bool running) {
  const Steps steps = FindSteps(memory);
  if (steps.number < kFewestSteps || !card.free_known) return std::nullopt;
  std::optional<Forecast> fastest;
  Bytes per_step = 0;
  for (const Site& site : memory.sites) {
    // A process that is still there, as a notebook is, may since have let it all go.
    const auto rise =
        running && 2 * site.live.bytes < site.peak_bytes ? std::nullopt : Rise(site, steps);
    // A loop that only loaded data, and has ended, has no more steps to come.
    if (!rise || (!running && IsDataMove(*site.stack) && !HasRunAModel(memory))) continue;
    // A tensor that is replaced needs room for its copy too.
    per_step += rise->per_step * (IsJoin(*site.stack) ? 2 : 1);
    if (!fastest || rise->per_step > fastest->per_step) fastest = rise;
  }
  if (!fastest || per_step <= 0) return std::nullopt;
  const Bytes peak = std::max(steps.recent.back().peak,
                              steps.recent.end()[steps.recent.size() > 1 ? -2 : -1].peak);
  fastest->steps_left =
      std::max<Bytes>(memory.footprint() + card.breakdown.free - peak, 0) / per_step;
  return fastest->steps_left <= kHorizon ? fastest : std::nullopt;
}

}  // namespace

std::optional<Forecast> ForecastOf(const Process& process) {
  std::optional<Forecast> soonest;
  if (process.oom) return soonest;
  for (const Card& card : process.latest->cards) {
    const auto forecast = ForecastOf(process.latest->MemoryOf(card.gpu.ordinal), card,
                                     process.fate == Fate::kRunning);
    if (forecast && (!soonest || forecast->steps_left < soonest->steps_left)) soonest = forecast;
  }
  return soonest;
}

std::string Describe(const Forecast& forecast) {
  return absl::StrFormat(
      "%s grows %s a step since step %d, and at that rate fills GPU %d in about %s",
      Place(*forecast.stack), Size(forecast.per_step), forecast.since_step,
      static_cast<int>(forecast.ordinal), Count(forecast.steps_left, "more step"));
}

}  // namespace gpuwatch
