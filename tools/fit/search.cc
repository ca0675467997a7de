#include "tools/fit/search.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace gpuwatch::fit {
namespace {

// The search starts at 2, because batch normalisation refuses a batch of 1. If the program fails at
// 2, the number may be a length that is too short for the model, so larger ones are tried.
constexpr int64_t kFirstValues[] = {2, 64, 512};
// Each guess is at most this many times the largest number that was measured. A batch that is far
// too large could fill the host's memory.
constexpr double kLongestLeap = 512;
constexpr double kLeapWithoutGrowth = 16;
constexpr double kLargestValue = 1e12;
// A prediction is assumed to be within kPrecision of the true need. Two numbers are near each other
// if their ratio is at most kNearby.
constexpr double kPrecision = 0.002;
constexpr double kNearby = 1.15;
// The share of a tight number that is tried next.
constexpr double kBelowTight = 0.92;

struct Point {
  double value;
  double needs;
};

bool IsWithin(const Probe& probe, Bytes limit) {
  return probe.outcome == Probe::kMeasured && probe.needs <= limit;
}

// Gives the measured runs in the order of their numbers. Of two runs of one number, the later
// counts.
std::vector<Point> PointsOf(std::span<const Probe> probes) {
  std::vector<Point> points;
  for (const Probe& probe : probes) {
    if (probe.outcome != Probe::kMeasured) continue;
    const auto value = static_cast<double>(probe.attempt.value);
    std::erase_if(points, [&](const Point& point) { return point.value == value; });
    points.push_back({value, static_cast<double>(probe.needs)});
  }
  std::ranges::sort(points, {}, &Point::value);
  return points;
}

// Gives the smallest number that is known to be too large. If the program failed at a number that
// is below all those at which it ran, that number was too small, and doesn't count.
int64_t Ceiling(std::span<const Probe> probes, Bytes limit) {
  int64_t worked = INT64_MAX;
  for (const Probe& probe : probes) {
    if (probe.outcome != Probe::kFailed) worked = std::min(worked, probe.attempt.value);
  }
  int64_t ceiling = INT64_MAX;
  for (const Probe& probe : probes) {
    if (!IsWithin(probe, limit) && probe.attempt.value >= worked) {
      ceiling = std::min(ceiling, probe.attempt.value);
    }
  }
  return ceiling;
}

// Gives the number at which the line through two points, or the parabola through three, reaches
// `needs`. Gives nothing if it never does.
std::optional<double> Solve(std::vector<Point> points, double needs) {
  std::ranges::sort(points, {}, &Point::value);
  const auto slope = [&](size_t i) {
    return (points[i + 1].needs - points[i].needs) / (points[i + 1].value - points[i].value);
  };
  const size_t last = points.size() - 1;
  const double bend =
      last < 2 ? 0 : std::max((slope(1) - slope(0)) / (points[2].value - points[0].value), 0.0);
  const double at_last = slope(last - 1) + bend * (points[last].value - points[last - 1].value);
  const double rise = needs - points[last].needs;
  const double root = at_last * at_last + 4 * bend * rise;
  if (at_last <= 0 || root < 0) return std::nullopt;
  return points[last].value + 2 * rise / (at_last + std::sqrt(root));
}

// Predicts the number at which the program would need `needs`, from the two or three runs that came
// closest to that. At the smallest number, the peak may fall in the optimizer's step, which takes
// the same memory for any number. A parabola through that run would then curve too much, so its
// answer is averaged with that of the line through the two closest runs.
std::optional<double> Predict(std::vector<Point> points, double needs) {
  if (points.size() < 2) return std::nullopt;
  const Point smallest = points.front();
  // If several small numbers all need the same, their peak doesn't depend on the number. They are
  // left out, provided that two other points remain.
  const auto rising = std::ranges::find_if(
      points, [&](const Point& point) { return point.needs > 1.001 * smallest.needs; });
  if (rising - points.begin() >= 2 && points.end() - rising >= 2)
    points.erase(points.begin(), rising);
  std::ranges::stable_sort(
      points, {}, [&](const Point& point) { return std::abs(std::log(point.needs / needs)); });
  const auto line = Solve({points[0], points[1]}, needs);
  if (points.size() == 2) return line;
  // Two runs within 10% of the goal predict it well, and a distant third would only add error.
  const auto is_near = [&](const Point& point) { return std::abs(point.needs / needs - 1) < 0.1; };
  if (is_near(points[1]) && line) return line;
  points.resize(3);
  const auto curve = Solve(points, needs);
  if (!curve || !line) return curve ? curve : line;
  const bool has_smallest = std::ranges::count(points, smallest.value, &Point::value) > 0;
  return has_smallest && is_near(points[0]) ? (*curve + *line) / 2 : *curve;
}

// Guesses from a single run, by assuming that only the forward pass's memory grows with the number.
double FirstGuess(const Probe& probe, Bytes limit) {
  const auto value = static_cast<double>(probe.attempt.value);
  if (probe.forward <= 0) return value * kLeapWithoutGrowth;
  return value *
         (1 + static_cast<double>(limit - probe.needs) / static_cast<double>(probe.forward));
}

int64_t LargestWithin(std::span<const Probe> probes, Bytes limit, int64_t ceiling) {
  int64_t largest = 0;
  for (const Probe& probe : probes) {
    if (IsWithin(probe, limit) && probe.attempt.value < ceiling) {
      largest = std::max(largest, probe.attempt.value);
    }
  }
  return largest;
}

int64_t TimesRunOut(std::span<const Probe> probes) {
  return std::ranges::count_if(probes, [](const Probe& probe) {
    return probe.outcome == Probe::kOutOfMemory && probe.attempt.real_size;
  });
}

// Chooses a number between `floor`, which fits, and `ceiling`, which doesn't. It is used when the
// prediction is wrong, since it says that `ceiling` would fit.
double BackOff(std::span<const Probe> probes, int64_t floor, int64_t ceiling) {
  const auto bad = std::ranges::find(probes.rbegin(), probes.rend(), ceiling,
                                     [](const Probe& probe) { return probe.attempt.value; });
  if (bad->outcome == Probe::kNoStep) return static_cast<double>(ceiling - 1);
  const double middle = std::sqrt(static_cast<double>(floor) * static_cast<double>(ceiling));
  // If memory ran out sooner than predicted, gaps in the allocator's cache are the likely reason,
  // and a slightly smaller number may fit. Any other failure may come from a limit such as a
  // model's longest sequence, which is usually a power of two.
  if (bad->outcome != Probe::kFailed) {
    const double share = bad->is_tight ? kBelowTight : TimesRunOut(probes) > 1 ? 0.75 : 0.88;
    return bad->attempt.real_size ? std::max(middle, share * static_cast<double>(ceiling)) : middle;
  }
  const double power = std::exp2(std::floor(std::log2(static_cast<double>(ceiling - 1))));
  const double lower = std::max(std::exp2(std::ceil(std::log2(middle))), power / 2);
  return std::min(lower, power);
}

// Lowers the guess for the last run, because the answer falls back to `floor` if that run doesn't
// fit. Memory is taken to follow a line or to curve upwards. So between a run that fitted and one
// that needed too much, the true need is at or below the straight line that joins them.
double SafeGuess(std::span<const Probe> probes, Bytes limit, double floor, double guess) {
  const std::vector<Point> points = PointsOf(probes);
  const auto below = std::ranges::find(points, floor, &Point::value);
  const auto chord = below + 1 == points.end()
                         ? std::nullopt
                         : Solve({below[0], below[1]}, static_cast<double>(limit));
  const double shaved = guess - 0.02 * std::max(guess - floor, 0.0);
  const bool well_known = std::ranges::any_of(points, [&](const Point& point) {
    return std::max(point.value / guess, guess / point.value) <= kNearby;
  });
  const double safe = chord.value_or(kNearby * floor + 1);
  return well_known ? std::clamp(chord.value_or(0), shaved, guess) : std::min(shaved, safe);
}

}  // namespace

const Probe* Largest(std::span<const Probe> probes, Bytes limit) {
  const Probe* largest = nullptr;
  for (const Probe& probe : probes) {
    if (IsWithin(probe, limit) && probe.attempt.real_size &&
        (!largest || probe.attempt.value > largest->attempt.value)) {
      largest = &probe;
    }
  }
  return largest;
}

int64_t NextTight(std::span<const Probe> probes, Bytes limit) {
  const Probe* largest = Largest(probes, limit);
  int64_t next = 0;
  for (const Probe& probe : probes) {
    const int64_t value = probe.attempt.value;
    if (probe.is_tight && largest && value > largest->attempt.value && (next == 0 || value < next))
      next = value;
  }
  return next;
}

bool IsSettled(std::span<const Probe> probes, Bytes limit) {
  const Probe* largest = Largest(probes, limit);
  if (!largest) return false;
  const int64_t next = largest->attempt.value + 1;
  if (next == Ceiling(probes, limit)) return true;
  // Memory follows a line or curves upwards. So the next number needs at least what the line
  // through the last two runs predicts, and if that is over the limit, it can't fit.
  const std::vector<Point> points = PointsOf(probes);
  const auto at = std::ranges::find(points, static_cast<double>(next - 1), &Point::value);
  const auto beyond = static_cast<double>(limit) * (1 + kPrecision);
  if (at != points.begin() &&
      at->needs + (at->needs - at[-1].needs) / (at->value - at[-1].value) > beyond) {
    return true;
  }
  const auto predicted = Predict(points, beyond);
  return points.size() > 2 && predicted && *predicted < static_cast<double>(next);
}

std::optional<Attempt> NextAttempt(std::span<const Probe> probes, Bytes limit) {
  if (IsSettled(probes, limit)) return std::nullopt;
  if (probes.size() >= kMostRuns) {
    // A near miss must not leave the answer at a number that is far too small.
    const double below = kBelowTight * static_cast<double>(NextTight(probes, limit));
    const bool goes_on =
        probes.size() < kMostRuns + 2 && probes.back().is_tight && below > 0 &&
        below > kNearby * static_cast<double>(Largest(probes, limit)->attempt.value);
    return goes_on ? std::optional(Attempt{static_cast<int64_t>(below)}) : std::nullopt;
  }
  if (std::ranges::all_of(probes, [](const Probe& one) { return one.outcome == Probe::kFailed; })) {
    if (probes.size() >= std::size(kFirstValues)) return std::nullopt;
    return Attempt{kFirstValues[probes.size()]};
  }
  const auto was_tried = [&](int64_t value, bool real_size) {
    return std::ranges::any_of(probes, [&](const Probe& probe) {
      return probe.attempt.value == value && probe.attempt.real_size == real_size;
    });
  };
  const int64_t ceiling = Ceiling(probes, limit);
  const int64_t floor = LargestWithin(probes, limit, ceiling);
  if (floor == 0) {
    // No number has fitted yet, so try smaller ones. If even 1 is too large, run it on the roomy
    // card to learn how much it needs.
    const Probe& last = probes.back();
    if (ceiling > 2)
      return last.outcome == Probe::kFailed ? std::nullopt : std::optional(Attempt{ceiling / 2});
    if (!was_tried(1, true)) return Attempt{1};
    const int64_t smallest = last.outcome == Probe::kFailed ? 2 : last.attempt.value;
    const auto ran_out = [&](const Probe& probe) {
      return probe.attempt.value == smallest && probe.outcome == Probe::kOutOfMemory;
    };
    if (was_tried(smallest, false) || std::ranges::none_of(probes, ran_out)) return std::nullopt;
    return Attempt{smallest, false};
  }

  // A prediction has proved too hopeful. Before going on, check that the best number so far also
  // fits at the card's real size.
  if (TimesRunOut(probes) > 0 && !was_tried(floor, true)) return Attempt{floor};

  const std::vector<Point> points = PointsOf(probes);
  const size_t runs_left = kMostRuns - probes.size();
  const double farthest = points.back().value;
  const auto predicted = Predict(points, static_cast<double>(limit));
  double guess = predicted.value_or(farthest * kLeapWithoutGrowth);
  if (points.size() == 1) {
    guess = FirstGuess(*std::ranges::find(probes, Probe::kMeasured, &Probe::outcome), limit);
  }
  // If memory has hardly risen so far, the prediction is unreliable, so take a smaller leap.
  const bool flat = points.size() > 1 && points.back().needs < 1.02 * points.front().needs;
  guess = std::min({guess, farthest * (flat ? kLeapWithoutGrowth : kLongestLeap), kLargestValue});
  if (guess >= static_cast<double>(ceiling)) guess = BackOff(probes, floor, ceiling);
  if (runs_left == 1) guess = SafeGuess(probes, limit, static_cast<double>(floor), guess);

  int64_t value = std::clamp(static_cast<int64_t>(guess), floor, ceiling - 1);
  if (value == floor && was_tried(floor, true)) ++value;
  if (value >= ceiling || was_tried(value, true)) return std::nullopt;
  // A number that is far from those measured is tried on the roomy card. At the real size it might
  // run out of memory, and then wouldn't tell what it needs.
  const bool near = std::ranges::any_of(points, [&](const Point& point) {
    return std::abs(static_cast<double>(value) - point.value) <=
           std::max((kNearby - 1) * point.value, 1.0);
  });
  const bool past_failure =
      std::ranges::count(probes, Probe::kFailed, &Probe::outcome) > 0 && ceiling != INT64_MAX;
  const bool is_last = value == ceiling - 1 && probes.back().outcome == Probe::kNoStep;
  const bool real_size =
      near || past_failure || is_last || runs_left == 1 || TimesRunOut(probes) > 0;
  return Attempt{value, real_size};
}

}  // namespace gpuwatch::fit
