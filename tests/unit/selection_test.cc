#include "report/devices/selection.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace gpuwatch {
namespace {

constexpr int kRounds = 2000;

class SelectionProperty : public testing::Test {
 protected:
  // Up to eight different indices, in any order.
  std::vector<Selector> Indices() {
    std::vector<int> all(16);
    std::iota(all.begin(), all.end(), 0);
    std::ranges::shuffle(all, random_);
    std::vector<Selector> some;
    for (size_t count = 1 + random_() % 8; some.size() < count;) some.push_back({all[some.size()]});
    return some;
  }
  std::string Pick(std::initializer_list<const char*> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  static std::string Join(const std::vector<Selector>& selectors, const std::string& between = ",",
                          const std::string& around = "") {
    std::string text;
    for (const Selector& selector : selectors) {
      text.append(text.empty() ? "" : between)
          .append(around)
          .append(selector.Text())
          .append(around);
    }
    return text;
  }

  std::mt19937 random_{20261231};
};

TEST_F(SelectionProperty, ACleanListIsReadAsWritten) {
  for (int i = 0; i < kRounds; ++i) {
    const auto list = Indices();
    const std::string text = Join(list, Pick({",", ", "})) + Pick({"", ","});
    EXPECT_EQ(AsCudaReads(text), list) << text;
    EXPECT_EQ(AsMeant(text).selectors, list) << text;
  }
}

TEST_F(SelectionProperty, ABadEntryEndsTheList) {
  for (int i = 0; i < kRounds; ++i) {
    const auto list = Indices();
    const std::string text =
        Join(list) + "," + Pick({"-1", "x", "", "'3'", "[2", "GPU-ab"}) + "," + Join(Indices());
    EXPECT_EQ(AsCudaReads(text), list) << text;
  }
}

TEST_F(SelectionProperty, JunkAfterAnIndexIsIgnored) {
  for (int i = 0; i < kRounds; ++i) {
    const auto list = Indices();
    const std::string text = Join(list, Pick({"gpu2,", " 9,", ";1,"}));
    EXPECT_EQ(AsCudaReads(text), list) << text;
  }
}

TEST_F(SelectionProperty, ARepeatHidesEveryGpu) {
  for (int i = 0; i < kRounds; ++i) {
    auto list = Indices();
    list.push_back(list[random_() % list.size()]);
    EXPECT_TRUE(AsCudaReads(Join(list)).empty()) << Join(list);
  }
}

TEST_F(SelectionProperty, APersonsSpellingsMeanTheCleanList) {
  for (int i = 0; i < kRounds; ++i) {
    const auto list = Indices();
    const std::string text = Pick({"", "[", "(", "\"", "“", " "}) +
                             Join(list, Pick({",", " ", ";", " , ", "，"}), Pick({"", "'", "\""})) +
                             Pick({"", "]", ")", "\"", "”", "\r"});
    const Meant meant = AsMeant(text);
    EXPECT_EQ(meant.selectors, list) << text;
    EXPECT_EQ(meant.unknown, "") << text;
  }
}

TEST_F(SelectionProperty, WhatCudaReadsOfAnyTextReadsBackTheSame) {
  for (int i = 0; i < 10 * kRounds; ++i) {
    std::string text;
    while (random_() % 8 != 0) {
      text += Pick(
          {"0", "1", "99999999999", ",", ",", "-", "+", " ", "GPU-", "MIG-", "a", "\xff", "["});
    }
    const auto read = AsCudaReads(text);
    EXPECT_EQ(AsCudaReads(Join(read)), read) << text;
    EXPECT_LE(AsMeant(text).selectors.size(), text.size() * capture::kMaxGpus);
  }
}

TEST(ResolveExpected, TakesRangesPrefixesAndInstances) {
  const std::vector<MachineGpu> gpus = {
      {SmiIndex{0}, "GPU-aa11"}, {SmiIndex{1}, "GPU-aa22"}, {SmiIndex{1}, "MIG-cc33", "GPU-aa22"}};
  using Uuids = std::vector<std::string>;
  EXPECT_EQ(ResolveExpected("0-1", gpus), (Uuids{"GPU-aa11", "GPU-aa22", "MIG-cc33"}));
  EXPECT_EQ(ResolveExpected("GPU 0", gpus), Uuids{"GPU-aa11"});
  EXPECT_EQ(ResolveExpected("gpu-AA1", gpus), Uuids{"GPU-aa11"});
  EXPECT_EQ(ResolveExpected("MIG-c", gpus), Uuids{"MIG-cc33"});
  EXPECT_THROW(ResolveExpected("GPU-aa", gpus), std::runtime_error);
  EXPECT_THROW(ResolveExpected("2", gpus), std::runtime_error);
}

}  // namespace
}  // namespace gpuwatch
