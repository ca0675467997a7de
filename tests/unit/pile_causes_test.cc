// Memory that piles up, and what only looks as if it did.
#include "tests/unit/findings.h"

namespace gpuwatch {
namespace {

constexpr Bytes kActivation = 64 * kMiB;

class Piles : public testing::Test {
 protected:
  Addresses Train(int steps) {
    Addresses outputs(steps);
    for (auto& output : outputs) output = program_.Step(kActivation);
    return outputs;
  }
  // Passes with no backward pass, of which the outputs are left, or with `whole` all they made.
  Addresses Predict(int passes, bool whole = false, Bytes activation = kActivation) {
    Addresses kept;
    for (int pass = 0; pass < passes; ++pass) {
      Addresses made = program_.Forward(activation);
      for (; !made.empty() && (whole || std::ssize(kept) == pass); made.pop_back()) {
        kept.push_back(made.back());
      }
      program_.Free(made);
    }
    return kept;
  }
  census::Owner& KeepInList(const Addresses& entries, Through through = Through::kReference) {
    census::Owner& owner = program_.Keep("kept", entries, through);
    owner.collection = "list";
    owner.entries = std::ssize(entries);
    return owner;
  }
  std::vector<Finding> FailInNextPass(Bytes requested = kActivation) {
    program_.Make(program_.At(kBatchLine), kMiB);
    return program_.Fail(program_.InModel(), requested);
  }

  ProgramBuilder program_;
  census::Model& model_ = program_.AddModel("model", 4, 16 * kMiB);
};

TEST_F(Piles, TrainingOutputsInAList) {
  KeepInList(Train(60)).change = program_.At(20)->user;
  const auto findings = FailInNextPass();
  ASSERT_THAT(Ids(findings), ElementsAre("retained-across-steps"));
  EXPECT_EQ(findings[0].owner, "kept");
  EXPECT_EQ(findings[0].change->line, 20);
  EXPECT_EQ(findings[0].stack->user->line, kForwardLine);
  EXPECT_THAT(findings[0].evidence[0], HasSubstr("64 MiB a step since step 1"));
}

TEST_F(Piles, WithoutACensusOnlyTheMakerIsKnown) {
  program_.has_census = false;
  program_.gradients = Gradients::kUnknown;
  Train(60);
  const auto findings = FailInNextPass();
  ASSERT_THAT(Ids(findings), ElementsAre("retained-across-steps"));
  EXPECT_EQ(findings[0].owner, "");
  EXPECT_EQ(findings[0].change, nullptr);
}

TEST_F(Piles, ARunningTotalIsToldToKeepTheNumber) {
  program_.Keep("total", Train(60), Through::kGraph).is_number = true;
  const auto findings = FailInNextPass();
  EXPECT_EQ(findings.at(0).summary, "`total` keeps the graph of every step's loss.");
  EXPECT_THAT(AdviceIn(findings), StartsWith("keep tensor.item() in `total`"));
}

TEST_F(Piles, AQueueOfFixedLengthIsNoPile) {
  Addresses queue;
  for (int step = 0; step < 60; ++step) {
    queue.push_back(program_.Step(kActivation));
    if (queue.size() <= 20) continue;
    program_.Free(queue.front());
    queue.erase(queue.begin());
  }
  KeepInList(queue);
  program_.Forward(600 * kMiB);
  EXPECT_THAT(Ids(program_.Fail(program_.InModel(), 600 * kMiB)), ElementsAre("step-too-big"));
}

TEST_F(Piles, WhatAWarmUpKeptIsNoPile) {
  KeepInList(Train(20));
  for (int step = 0; step < 20; ++step) program_.Free(program_.Step(kActivation));
  program_.Forward(600 * kMiB);
  const auto findings = program_.Fail(program_.InModel(), 600 * kMiB);
  EXPECT_THAT(Ids(findings), ElementsAre("step-too-big"));
  EXPECT_THAT(AdviceIn(findings), StartsWith("limit the size of a batch"));
}

TEST_F(Piles, OutputsOfPassesWithoutGradients) {
  program_.gradients = Gradients::kOff;
  KeepInList(Predict(60));
  const auto findings = FailInNextPass();
  EXPECT_THAT(Ids(findings), ElementsAre("eval-accumulation"));
  EXPECT_THAT(AdviceIn(findings), StartsWith("keep tensor.cpu()"));
}

TEST_F(Piles, AHostWithoutRoomIsNotOffered) {
  program_.gradients = Gradients::kOff;
  program_.process.host_free = kGiB;
  KeepInList(Predict(60));
  EXPECT_THAT(AdviceIn(FailInNextPass()), Not(HasSubstr(".cpu()")));
}

TEST_F(Piles, SlicesAreToldToBeCopies) {
  program_.gradients = Gradients::kOff;
  KeepInList(Predict(60), Through::kView);
  EXPECT_THAT(AdviceIn(FailInNextPass()), StartsWith("keep tensor.clone()"));
}

TEST_F(Piles, WhatAHookSavesIsNotTheEvaluationsResult) {
  program_.gradients = Gradients::kOff;
  KeepInList(Predict(60)).by_hook = true;
  const auto findings = FailInNextPass();
  EXPECT_THAT(Ids(findings), ElementsAre("retained-across-steps"));
  EXPECT_THAT(AdviceIn(findings), StartsWith("clear what the hook saves"));
}

TEST_F(Piles, ResultsThatNoEpochClears) {
  Addresses results;
  for (int epoch = 0; epoch < 15; ++epoch) {
    program_.gradients = Gradients::kOn;
    for (int step = 0; step < 6; ++step) program_.Free(program_.Step(kActivation));
    program_.gradients = Gradients::kOff;
    for (const auto result : Predict(4)) results.push_back(result);
  }
  KeepInList(results).emptied_by = "metric.reset()";
  const auto findings = FailInNextPass();
  EXPECT_THAT(Ids(findings), ElementsAre("eval-accumulation"));
  EXPECT_THAT(AdviceIn(findings), StartsWith("metric.reset()"));
}

TEST_F(Piles, GraphsOfAModelInEvalMode) {
  model_.training = false;
  program_.Keep("total", Predict(3, /*whole=*/true, 300 * kMiB), Through::kGraph);
  EXPECT_THAT(Ids(FailInNextPass(300 * kMiB)), ElementsAre("missing-no-grad"));
}

TEST_F(Piles, AFewViewsForOneLossAreOneStep) {
  program_.Keep("loss", Predict(3, /*whole=*/true, 300 * kMiB), Through::kGraph);
  EXPECT_THAT(Ids(FailInNextPass(300 * kMiB)), ElementsAre("step-too-big"));
}

TEST_F(Piles, TheTimeStepsOfARecurrentModelAreOneStep) {
  program_.Keep("state", Predict(15, /*whole=*/true), Through::kGraph);
  program_.census->call.input_has_graph = true;
  EXPECT_THAT(Ids(FailInNextPass()), ElementsAre("step-too-big"));
}

TEST_F(Piles, ATensorThatIsJoinedAgainAndAgain) {
  auto joined = program_.Make(program_.At(20), 32 * kMiB);
  for (int step = 2; step < 60; ++step) {
    program_.Free(program_.Step(kActivation));
    program_.Free(std::exchange(joined, program_.Make(program_.At(20), step * (32 * kMiB))));
  }
  program_.Keep("keys", {joined});
  const auto findings = program_.Fail(program_.At(20), 60 * (32 * kMiB));
  EXPECT_THAT(Ids(findings), ElementsAre("growing-tensor"));
  EXPECT_EQ(findings.at(0).owner, "keys");
}

TEST_F(Piles, BatchesThatGetLongerAreNoGrowingTensor) {
  for (int step = 1; step < 20; ++step) program_.Free(program_.Step(step * (32 * kMiB)));
  program_.Forward(900 * kMiB);
  EXPECT_EQ(First(program_.Fail(program_.InModel(), 900 * kMiB)), "step-too-big");
}

TEST_F(Piles, ObjectsInACycle) {
  program_.Keep("Plan.scratch", Train(60), Through::kCycle).closing_attribute = "release";
  const auto findings = FailInNextPass();
  EXPECT_THAT(Ids(findings), ElementsAre("reference-cycle"));
  EXPECT_THAT(AdviceIn(findings), StartsWith("break the cycle: `release`"));
}

TEST_F(Piles, ALittleGarbageIsNoCause) {
  program_.Keep("Plan.scratch", Train(2), Through::kCycle);
  program_.Forward(900 * kMiB);
  EXPECT_THAT(Ids(program_.Fail(program_.InModel(), 900 * kMiB)), ElementsAre("step-too-big"));
}

TEST_F(Piles, WhatAnExceptionHolds) {
  program_.Keep("sys.exc_info()", program_.Forward(900 * kMiB)).origin = census::Origin::kException;
  EXPECT_THAT(Ids(FailInNextPass(500 * kMiB)), ElementsAre("held-after-oom"));
}

TEST_F(Piles, AnAttemptThatWasLetGoIsNoCause) {
  program_.Free(program_.Forward(900 * kMiB));
  program_.process.failures = {{program_.InModel(), "", Ordinal{0}, Request::kTensor, {}, true}};
  program_.Forward(850 * kMiB);
  EXPECT_THAT(Ids(program_.Fail(program_.InModel(), 850 * kMiB)), ElementsAre("step-too-big"));
}

TEST(Leaks, NativeMemoryThatIsNeverFreed) {
  ProgramBuilder program;
  for (int call = 0; call < 40; ++call) program.Make(program.At(5), 100 * kMiB, Layer::kDevice);
  program.failure.request = Request::kDevice;
  EXPECT_THAT(Ids(program.Fail(program.At(5), 100 * kMiB)), ElementsAre("leak"));
  EXPECT_THAT(Ids(program.Fail(program.At(9), 100 * kMiB)), IsEmpty()) << "that loop had ended";
}

TEST_F(Piles, TrainingThatKeepsGrowingIsForecast) {
  Train(20);
  const auto forecast = program_.Forecasted(ProcessState::kExited);
  ASSERT_TRUE(forecast);
  // The samples that it is taken from may lie at different layers of their steps.
  EXPECT_NEAR(forecast->per_step, kActivation, 0.15 * kActivation);
  // 4 GiB, less the weights and the 20 outputs so far, and less what a step needs beyond that.
  EXPECT_NEAR(forecast->steps_left, (4096 - 64 - 20 * 64 - 4 * 64) / 64.0, 4);
}

TEST_F(Piles, ResultsThatAFinishedProgramGatheredAreNotForecast) {
  program_.gradients = Gradients::kOff;
  Predict(20);
  EXPECT_TRUE(program_.Forecasted(ProcessState::kRunning));
  EXPECT_FALSE(program_.Forecasted(ProcessState::kExited));
}

TEST_F(Piles, OneSiteRisingWhileAnotherFallsIsNotForecast) {
  Addresses old(20);
  for (auto& entry : old) entry = program_.Make(program_.At(5), kActivation);
  for (const auto entry : old) program_.Step(kActivation), program_.Free(entry);
  EXPECT_FALSE(program_.Forecasted(ProcessState::kRunning));
}

}  // namespace
}  // namespace gpuwatch
