#include <gtest/gtest.h>

#include <map>
#include <random>

#include "interpose/base/hash_map.h"
#include "interpose/capture/series.h"

namespace gpuwatch {
namespace {

TEST(HashMap, AgreesWithTheStandardMap) {
  std::mt19937_64 random(7);
  HashMap<uint64_t> map;
  std::map<uint64_t, uint64_t> model;
  for (int i = 1; i <= 200'000; ++i) {
    const uint64_t key = (1 + random() % 5000) << 9;
    uint64_t* found = map.Find(key);
    ASSERT_EQ(found ? *found : 0, model.contains(key) ? model[key] : 0);
    if (found && random() % 2 == 0) {
      map.Erase(found);
      model.erase(key);
    } else {
      model[key] = *map.Insert(key) = i;
    }
    if (i % 20'000 != 0) continue;
    map.EraseIf([](uint64_t, uint64_t value) { return value % 3 == 0; });
    std::erase_if(model, [](const auto& entry) { return entry.second % 3 == 0; });
  }
}

TEST(Series, KeepsTheExtremesOfEachRun) {
  capture::History series{};
  for (Bytes i = 0; i < 1000; ++i)
    capture::Extend(series, {static_cast<uint64_t>(i), i, i, i + 10, 10});
  // 1,000 allocations fit 32 samples at 32 each.
  EXPECT_EQ(series.shift, 5);
  EXPECT_EQ(series.samples[3].tick, 96);
  EXPECT_EQ(series.samples[3].floor, 96);
  EXPECT_EQ(series.samples[3].ceiling, 137);
  EXPECT_EQ(series.samples[31].ceiling, 1009);
}

}  // namespace
}  // namespace gpuwatch
