#include <gtest/gtest.h>

#include <functional>
#include <vector>

#include "tools/fit/search.h"

namespace gpuwatch::fit {
namespace {

constexpr double kGiB = 1 << 30;

// In GiB. The optimizer's step is the peak until the forward pass outgrows it.
struct Program {
  double fixed;
  double optimizer;
  double linear;
  double square = 0;
  int64_t smallest = 1;
  int64_t longest = INT64_MAX;
  double with_gaps = 1;  // what the allocator needs on the card, for each byte of tensors

  [[nodiscard]] double Forward(int64_t value) const {
    const auto n = static_cast<double>(value);
    return (linear + square * n) * n;
  }
  [[nodiscard]] Bytes Needs(int64_t value) const {
    return static_cast<Bytes>((fixed + std::max(optimizer, Forward(value))) * kGiB);
  }
};

struct Found {
  int64_t largest = 0;
  int64_t truth = 0;
  bool settled = false;
  std::vector<Probe> probes;
};

Found Search(const Program& program, double card_gib) {
  const auto limit = static_cast<Bytes>(0.9 * card_gib * kGiB);
  Found found;
  while (const auto attempt = NextAttempt(found.probes, limit)) {
    const int64_t value = attempt->value;
    const Bytes needs = program.Needs(value);
    const bool ran_out = program.with_gaps * static_cast<double>(needs) >
                         (attempt->real_size ? card_gib : 1024) * kGiB;
    const bool failed = value < program.smallest || value > program.longest;
    // The lines of a forward pass don't all peak at once.
    found.probes.push_back({*attempt,
                            failed    ? Probe::kFailed
                            : ran_out ? Probe::kOutOfMemory
                                      : Probe::kMeasured,
                            needs, static_cast<Bytes>(1.3 * program.Forward(value) * kGiB)});
  }
  if (const Probe* largest = Largest(found.probes, limit)) found.largest = largest->attempt.value;
  found.settled = IsSettled(found.probes, limit);
  while (found.truth < 100'000 && program.Needs(found.truth + 1) <= limit) ++found.truth;
  return found;
}

std::string Tried(const Found& found) {
  std::string text = "tried";
  for (const Probe& probe : found.probes) {
    text += " " + std::to_string(probe.attempt.value) + (probe.attempt.real_size ? "" : "*");
  }
  return text + " for " + std::to_string(found.truth);
}

TEST(FitSearch, FindsTheLargestBatch) {
  for (const double fixed : {0.4, 3.0, 13.0}) {
    for (const double optimizer : {0.0, 0.5, 6.0}) {
      for (const double each : {0.001, 0.013, 0.09, 0.7, 2.9, 5.0, 40.0}) {
        for (const double card : {23.6, 79.0}) {
          const Found found = Search({fixed, optimizer, each}, card);
          EXPECT_LE(found.probes.size(), 6U);
          EXPECT_LE(found.largest, found.truth) << Tried(found);
          EXPECT_GE(found.largest, found.truth - found.truth / 300) << Tried(found);
        }
      }
    }
  }
}

TEST(FitSearch, FindsTheLongestSequence) {
  for (const double optimizer : {0.0, 0.5, 6.0}) {
    for (const double linear : {0.0003, 0.002, 0.02}) {
      for (const double square : {1e-8, 1e-6, 2e-5}) {
        for (const double card : {23.6, 79.0}) {
          const Found found = Search({3, optimizer, linear, square}, card);
          EXPECT_LE(found.probes.size(), 6U);
          EXPECT_LE(found.largest, found.truth) << Tried(found);
          EXPECT_GE(found.largest, found.truth - found.truth / 30) << Tried(found);
          EXPECT_TRUE(!found.settled || found.largest == found.truth) << Tried(found);
        }
      }
    }
  }
}

TEST(FitSearch, ConfirmsAnAnswerWhereTheCacheHasLargeGaps) {
  for (const double with_gaps : {1.15, 1.25, 1.4}) {
    const Found found = Search({.fixed = 0.5, .linear = 0.012, .with_gaps = with_gaps}, 11.75);
    const double most = (11.75 / with_gaps - 0.5) / 0.012;
    EXPECT_GE(static_cast<double>(found.largest), 0.75 * most) << Tried(found);
  }
}

TEST(FitSearch, GoesOnIfItsLastNumberWasANearMiss) {
  std::vector<Probe> probes = {{{2}, Probe::kMeasured, 10}};
  for (const int64_t value : {20, 200, 400, 3000})
    probes.push_back({{value, /*real_size=*/false}, Probe::kMeasured, 10 + value});
  probes.push_back({.attempt = {1000}, .needs = 1010, .is_tight = true});
  const Attempt next = NextAttempt(probes, 1000).value_or(Attempt{});
  EXPECT_TRUE(next.real_size && next.value > 850 && next.value < 990) << next.value;
  probes.push_back({next, Probe::kMeasured, 10 + next.value});
  EXPECT_FALSE(NextAttempt(probes, 1000));
  EXPECT_EQ(NextTight(probes, 1000), 1000);
}

TEST(FitSearch, StaysWithinWhatTheModelTakes) {
  const Found too_long = Search({.fixed = 2, .linear = 0.002, .longest = 512}, 23.6);
  EXPECT_EQ(too_long.largest, 512) << Tried(too_long);
  const Found too_small = Search({.fixed = 2, .square = 1e-4, .smallest = 32}, 23.6);
  EXPECT_NEAR(too_small.largest, too_small.truth, 4) << Tried(too_small);
}

TEST(FitSearch, LearnsWhatOneNeedsIfNothingFits) {
  const Found found = Search({30, 0, 1}, 23.6);
  EXPECT_EQ(Tried(found), "tried 2 1 1* for 0");
}

TEST(FitSearch, DoesNotCallItSettledIfTheNumberChangesNothing) {
  const Found found = Search({3, 0, 0}, 23.6);
  EXPECT_GT(found.largest, 1000);
  EXPECT_FALSE(found.settled);
}

}  // namespace
}  // namespace gpuwatch::fit
