// Causes in which nothing piles up, and their look-alikes.
#include "tests/unit/findings.h"

namespace gpuwatch {
namespace {

constexpr Call kLoad = {"torch/serialization.py", "load"};
constexpr Call kAdamState = {"torch/optim/adam.py", "_init_group"};
constexpr Call kGather = {"torch/nn/parallel/data_parallel.py", "gather"};

class Sizes : public testing::Test {
 protected:
  Addresses MakeMany(const Stack* stack, int count, Bytes each) {
    Addresses made(count);
    for (auto& address : made) address = program_.Make(stack, each);
    return made;
  }
  std::vector<Finding> FailMovingModel(int line = kModelLine) {
    return program_.Fail(program_.At(line, {kMoveModel}), 256 * kMiB);
  }

  ProgramBuilder program_;
};

TEST_F(Sizes, WeightsThatDontFit) {
  census::Model& model = program_.AddModel("model", 15, 256 * kMiB);
  model.running = true;
  model.whole_bytes = 6 * kGiB;
  const auto findings = FailMovingModel();
  ASSERT_THAT(Ids(findings), ElementsAre("weights-too-big"));
  EXPECT_EQ(findings[0].evidence[0], "They take 6.0 GiB, and the card has 4.0 GiB.");
}

TEST_F(Sizes, WeightsOnACardThatOthersFill) {
  program_.AddModel("model", 3, 256 * kMiB);
  program_.card.breakdown.other_processes = 3200 * kMiB;
  EXPECT_THAT(Ids(FailMovingModel()), ElementsAre("other-process"));
}

TEST_F(Sizes, ARequestForTheCpuLeadsOverOtherProcesses) {
  program_.card.breakdown.other_processes = 4000 * kMiB;
  program_.process.cpu_request = "--cpu";
  program_.process.story = {{.kind = EventKind::kContext, .ordinal = Ordinal{0}}};
  EXPECT_THAT(Ids(FailMovingModel()), ElementsAre("gpu-used-when-disabled", "other-process"));
}

TEST_F(Sizes, DataThatIsMovedIsNotWeights) {
  census::Owner& states = program_.Keep("states", MakeMany(program_.At(5), 40, 100 * kMiB));
  states.collection = "list";
  program_.failure.operation = "to_dtype_layout";
  const auto findings = program_.Fail(program_.At(5), 100 * kMiB);
  EXPECT_THAT(Ids(findings), ElementsAre("retained-across-steps"));
  EXPECT_THAT(AdviceIn(findings), StartsWith("keep the data on the CPU"));
}

TEST_F(Sizes, AModelThatItsOwnNameIsAboutToReplace) {
  program_.AddModel("model", 10, 256 * kMiB);
  program_.census->owners.back().being_replaced = true;
  MakeMany(program_.At(2, {kMoveModel}), 5, 256 * kMiB);
  const auto findings = FailMovingModel(2);
  EXPECT_THAT(Ids(findings), ElementsAre("unused-model"));
  EXPECT_THAT(AdviceIn(findings), StartsWith("del model; gc.collect()"));
}

TEST_F(Sizes, TheModelsOfEarlierTrials) {
  for (const char* path : {"results[0]", "results[1]", "results[2]", "model"}) {
    program_.AddModel(path, 4, 240 * kMiB);
    program_.Free(program_.Step(kMiB));
  }
  program_.census->models.back().running = true;
  const auto findings = program_.Fail(program_.InModel(), 300 * kMiB);
  ASSERT_EQ(First(findings), "unused-model");
  EXPECT_EQ(findings[0].summary, "`results` keeps 3 earlier models on the GPU.");
  EXPECT_FALSE(findings[0].likely);
}

TEST_F(Sizes, AnEnsembleIsInUse) {
  for (const char* path : {"members[0]", "members[1]", "members[2]"}) {
    program_.AddModel(path, 5, 256 * kMiB);
  }
  EXPECT_THAT(Ids(FailMovingModel()), ElementsAre("weights-too-big"));
}

TEST_F(Sizes, AModelThatHasRunIsOnlyLikelyToBeFinishedWith) {
  program_.AddModel("encoder", 10, 256 * kMiB);
  program_.Free(program_.Forward(kMiB));
  MakeMany(program_.At(2, {kMoveModel}), 5, 256 * kMiB);
  const auto findings = FailMovingModel(2);
  ASSERT_EQ(First(findings), "unused-model");
  EXPECT_TRUE(findings[0].likely);
}

TEST_F(Sizes, ACheckpointBesideItsModel) {
  program_.AddModel("model", 10, 256 * kMiB);
  MakeMany(program_.At(3, {kLoad}), 5, 256 * kMiB);
  EXPECT_THAT(Ids(program_.Fail(program_.At(3, {kLoad}), 256 * kMiB)),
              ElementsAre("checkpoint-on-gpu"));
}

TEST_F(Sizes, ACheckpointWithNoModelIsTheWeights) {
  MakeMany(program_.At(3, {kLoad}), 15, 256 * kMiB);
  EXPECT_THAT(Ids(program_.Fail(program_.At(3, {kLoad}), 256 * kMiB)),
              ElementsAre("weights-too-big"));
}

TEST_F(Sizes, CachesThatAModelIsBuiltWith) {
  const census::Model& model = program_.AddModel("model", 4, 200 * kMiB);
  const Addresses caches = MakeMany(program_.At(4, {kMoveModel}), 12, 256 * kMiB);
  program_.Keep("model.cache", caches, Through::kReference, {"float16", {32, 4096, 1024}}).model =
      &model;
  const auto findings = FailMovingModel();
  EXPECT_THAT(Ids(findings), ElementsAre("preallocation"));
  EXPECT_THAT(AdviceIn(findings), HasSubstr("float16 [32, 4096, 1024]"));
}

TEST_F(Sizes, AutocastsCopiesOfTheWeights) {
  program_.AddModel("model", 12, 256 * kMiB);
  program_.gradients = Gradients::kOff;
  program_.census->settings = {{"autocast", "True"}, {"autocast.cache_enabled", "True"}};
  MakeMany(program_.InModel(), 7, 128 * kMiB);
  EXPECT_EQ(First(program_.Fail(program_.InModel(), 128 * kMiB)), "autocast-cache");
  program_.gradients = Gradients::kOn;
  EXPECT_NE(First(program_.Fail(program_.InModel(), 128 * kMiB)), "autocast-cache");
}

TEST_F(Sizes, APoolForEachGraph) {
  program_.card.breakdown.cache = 3900 * kMiB;
  program_.census->graph_pools.assign(6, {Ordinal{0}, 650 * kMiB, 650 * kMiB});
  program_.AddSegment(3900 * kMiB);
  EXPECT_THAT(Ids(program_.Fail(program_.At(5), 300 * kMiB)), ElementsAre("graph-pools"));
  program_.census->graph_pools = {{Ordinal{0}, 3900 * kMiB, 3900 * kMiB}};
  EXPECT_THAT(Ids(program_.Fail(program_.At(5), 300 * kMiB)), IsEmpty()) << "they share one";
}

TEST_F(Sizes, OutputsThatDataParallelGathers) {
  program_.AddModel("model", 2, 16 * kMiB);
  program_.Forward(150 * kMiB);
  program_.Make(program_.At(kForwardLine, {kGather, kModuleCall}), 1300 * kMiB);
  program_.Make(program_.At(15), 1300 * kMiB);
  const auto findings = program_.Fail(program_.At(kBackwardLine, {kBackward}), 1300 * kMiB);
  ASSERT_THAT(Ids(findings), ElementsAre("data-parallel-gather"));
  EXPECT_EQ(findings[0].change->line, 15);
}

TEST_F(Sizes, SmallGatheredOutputsAreNoCause) {
  program_.AddModel("model", 4, 16 * kMiB);
  program_.Forward(900 * kMiB);
  program_.Make(program_.At(kForwardLine, {kGather, kModuleCall}), kMiB);
  EXPECT_THAT(Ids(program_.Fail(program_.At(kBackwardLine, {kBackward}), 900 * kMiB)),
              ElementsAre("step-too-big"));
}

TEST_F(Sizes, FragmentationLeadsOnlyWhereAnEarlierStepShowsThatTheRestWouldFit) {
  program_.AddSegment(4000 * kMiB);
  program_.AddModel("model", 4, 8 * kMiB);
  program_.card.breakdown.cache = 1500 * kMiB;
  const Addresses first = program_.Forward(790 * kMiB, 3);
  EXPECT_THAT(Ids(program_.Fail(program_.InModel(), 790 * kMiB)),
              ElementsAre("step-too-big", "fragmentation"));
  program_.Free(first);
  for (int step = 0; step < 2; ++step) program_.Free(program_.Step(780 * kMiB));
  const Addresses alike = program_.Forward(790 * kMiB, 3);
  EXPECT_EQ(First(program_.Fail(program_.InModel(), 790 * kMiB)), "fragmentation");
  program_.Free(alike);
  program_.Free(program_.Step(780 * kMiB));
  program_.Forward(1000 * kMiB, 2);
  EXPECT_THAT(Ids(program_.Fail(program_.InModel(), 1000 * kMiB)), ElementsAre("step-too-big"));
}

TEST_F(Sizes, FragmentationIsNoCauseWhereTheOtherLayersWouldntFit) {
  program_.AddSegment(4000 * kMiB);
  program_.AddModel("model", 24, 4 * kMiB);
  program_.Forward(420 * kMiB, 8);
  program_.card.breakdown.cache = 500 * kMiB;
  program_.census->call = {.layer = 9, .layers = 24, .layers_alike = true};
  const auto findings = program_.Fail(program_.InModel(), 420 * kMiB);
  ASSERT_THAT(Ids(findings), ElementsAre("step-too-big"));
  // 15 more layers of 420 MiB.
  EXPECT_THAT(findings[0].evidence.back(), HasSubstr("about 6.2 GiB more"));
}

TEST_F(Sizes, ALibraryBesidePyTorchsIdleCache) {
  program_.card.breakdown.cache = 4000 * kMiB;
  program_.failure.request = Request::kDevice;
  EXPECT_THAT(Ids(program_.Fail(program_.At(5), 500 * kMiB)), ElementsAre("outside-pool"));
  EXPECT_THAT(Ids(program_.Fail(program_.At(5), 5 * kGiB)), ElementsAre("oversized-request"));
}

TEST_F(Sizes, ACapCountsOnlyWhereTheCardHadRoom) {
  program_.failure.driver_refused = false;
  EXPECT_THAT(Ids(program_.Fail(program_.At(5), 2 * kGiB)), ElementsAre("memory-cap"));
  EXPECT_THAT(Ids(program_.Fail(program_.At(5), 5 * kGiB)), ElementsAre("oversized-request"));
}

TEST_F(Sizes, PinnedMemoryIsTheHosts) {
  program_.card.breakdown.other_processes = 4000 * kMiB;
  program_.failure.request = Request::kPinned;
  EXPECT_THAT(Ids(program_.Fail(program_.At(5), kGiB)), ElementsAre("pinned-host"));
}

TEST_F(Sizes, AnOptimizersState) {
  program_.AddModel("model", 5, 256 * kMiB);
  program_.Free(program_.Step(kMiB));
  MakeMany(program_.At(kBackwardLine, {kBackward}), 5, 256 * kMiB);
  MakeMany(program_.At(13, {kAdamState}), 5, 256 * kMiB);
  EXPECT_THAT(Ids(program_.Fail(program_.At(13, {kAdamState}), 256 * kMiB)),
              ElementsAre("optimizer-state"));
}

TEST_F(Sizes, ASmallOptimizerBesideALargeStep) {
  program_.AddModel("model", 4, 16 * kMiB);
  program_.Free(program_.Step(kMiB));
  MakeMany(program_.At(13, {kAdamState}), 8, 16 * kMiB);
  program_.Forward(900 * kMiB);
  EXPECT_THAT(Ids(program_.Fail(program_.InModel(), 900 * kMiB)), ElementsAre("step-too-big"));
}

TEST_F(Sizes, ADataSetThatStaysOnTheGpu) {
  program_.Keep("data", {program_.Make(program_.At(2), 3 * kGiB)});
  program_.AddModel("model", 4, 16 * kMiB);
  program_.Forward(200 * kMiB);
  const auto findings = program_.Fail(program_.InModel(), 200 * kMiB);
  ASSERT_THAT(Ids(findings), ElementsAre("step-too-big"));
  EXPECT_EQ(findings[0].owner, "data");
  EXPECT_THAT(AdviceIn(findings), StartsWith("keep the data on the CPU"));
}

}  // namespace
}  // namespace gpuwatch
