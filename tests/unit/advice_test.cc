// Advice is given only where it applies.
#include "tests/unit/findings.h"

namespace gpuwatch {
namespace {

constexpr Call kFromPretrained = {"transformers/modeling_utils.py", "from_pretrained"};
constexpr Call kEvaluationLoop = {"transformers/trainer.py", "evaluation_loop"};
constexpr Call kJoin = {"transformers/trainer_pt_utils.py", "nested_concat"};

class Advising : public testing::Test {
 protected:
  std::string ForStep() {
    if (!std::exchange(has_run_, true)) program_.Forward(900 * kMiB, 4);
    return AdviceIn(
        program_.Fail(program_.At(kForwardLine, {kLinear, kModuleCall, kTrainerLoop}), 900 * kMiB));
  }
  std::string ForLoading(Bytes whole) {
    const Stack* loading = program_.At(2, {kFromPretrained});
    if (!std::exchange(has_run_, true)) program_.Make(loading, 3800 * kMiB);
    model_.running = true;
    model_.whole_bytes = whole - 3800 * kMiB;
    return AdviceIn(program_.Fail(loading, 256 * kMiB));
  }
  std::string ForOptimizer(const char* file, const char* name) {
    settings_["Optimizer.class"] = name;
    const Stack* stack = program_.At(13, {{file, "_multi_tensor"}, kTrainerLoop});
    return AdviceIn(program_.Fail(stack, 4050 * kMiB));
  }
  std::string ForOutputs(std::vector<census::Prediction> outputs, const char* rows) {
    program_.census->predictions = std::move(outputs);
    settings_["Trainer.evaluation_rows"] = rows;
    program_.process.host_free = 22 * kGiB;
    return AdviceIn(program_.Fail(program_.At(5, {kJoin, kEvaluationLoop}), 2 * kGiB));
  }

  ProgramBuilder program_;
  census::Model& model_ = program_.AddModel("model", 8, 8 * kMiB);
  std::map<std::string, std::string>& settings_ = program_.census->settings;
  bool has_run_ = false;
};

TEST_F(Advising, AnUpdateKeepsItsExamples) {
  settings_["TrainingArguments.per_device_train_batch_size"] = "12";
  settings_["TrainingArguments.gradient_accumulation_steps"] = "5";
  EXPECT_THAT(ForStep(), StartsWith("TrainingArguments(per_device_train_batch_size=3, "
                                    "gradient_accumulation_steps=20)"));
}

TEST_F(Advising, ABatchOfOneIsNotDividedAndItsDataIsDroppedLast) {
  settings_["TrainingArguments.per_device_train_batch_size"] = "1";
  const std::string advice = ForStep();
  EXPECT_THAT(advice, Not(HasSubstr("batch_size")));
  EXPECT_THAT(advice.substr(advice.find("checkpoint")), HasSubstr("sequence length"));
}

TEST_F(Advising, CheckpointingUnderAnAdapterIsNotReentrant) {
  model_.classes = {"transformers.modeling_utils.PreTrainedModel", "peft.peft_model.PeftModel"};
  EXPECT_THAT(ForStep(), HasSubstr("gradient_checkpointing_kwargs={\"use_reentrant\": False}"));
}

TEST_F(Advising, APipelineGetsItsOwnOptions) {
  model_.dtype = "float16";
  program_.census->pipelines = {
      {.path = "flux", .running = true, .parts = {{"transformer", &model_}}}};
  const std::string advice = ForLoading(12 * kGiB);
  EXPECT_THAT(advice, StartsWith("flux.enable_sequential_cpu_offload()"));
  EXPECT_THAT(advice, Not(HasSubstr("from_pretrained")));
}

TEST_F(Advising, NothingThatIsInForceAlready) {
  model_.classes = {"transformers.modeling_utils.PreTrainedModel"};
  EXPECT_THAT(ForStep(), HasSubstr("gradient_checkpointing=True"));
  EXPECT_THAT(ForStep(), HasSubstr("bf16=True"));
  model_.checkpointing = true;
  settings_["TrainingArguments.fp16"] = "True";
  EXPECT_THAT(ForStep(), Not(HasSubstr("checkpoint")));
  EXPECT_THAT(ForStep(), Not(HasSubstr("16=True")));
}

TEST_F(Advising, NoBfloat16BeforeAmpere) {
  program_.card.gpu.capability = 75;
  EXPECT_THAT(ForStep(), HasSubstr("fp16=True"));
  EXPECT_THAT(ForStep(), Not(HasSubstr("bf16")));
}

TEST_F(Advising, CheckpointingThatEvalModeSwitchesOff) {
  model_ = {
      .path = "model", .dtype = "bfloat16", .bytes = 1, .training = false, .checkpointing = true};
  EXPECT_THAT(ForStep(), StartsWith("model.train()"));
}

TEST_F(Advising, AccumulationSaysWhatItChanges) {
  model_.classes = {"torch.nn.modules.batchnorm._BatchNorm"};
  EXPECT_THAT(ForStep(), HasSubstr("BatchNorm then sees fewer"));
  program_.census->call.classes = {"sentence_transformers.losses.MultipleNegativesRankingLoss"};
  EXPECT_THAT(ForStep(), StartsWith("CachedMultipleNegativesRankingLoss"));
  EXPECT_THAT(ForStep(), HasSubstr("This changes the results"));
}

TEST_F(Advising, TheOptionsNameSuitsTheInstalledVersion) {
  program_.census->versions["transformers"] = "4.56.0";
  EXPECT_THAT(ForLoading(6 * kGiB), StartsWith("from_pretrained(..., dtype=torch.bfloat16)"));
  program_.census->versions["transformers"] = "4.52.4";
  program_.card.gpu.capability = 70;
  EXPECT_THAT(ForLoading(6 * kGiB), StartsWith("from_pretrained(..., torch_dtype=torch.float16)"));
}

TEST_F(Advising, HalvingIsNotOfferedWhereItIsNotEnoughOrIsDone) {
  EXPECT_THAT(ForLoading(12 * kGiB), StartsWith("from_pretrained(..., device_map"));
  EXPECT_THAT(ForLoading(12 * kGiB), HasSubstr("quantization_config"));
  EXPECT_THAT(ForLoading(60 * kGiB), Not(HasSubstr("quantization_config")));
  model_.dtype = "bfloat16";
  EXPECT_THAT(ForLoading(6 * kGiB), Not(HasSubstr("dtype")));
}

TEST_F(Advising, OnlyAdamIsToldOfAdam) {
  EXPECT_THAT(ForOptimizer("torch/optim/adam.py", "torch.optim.adamw.AdamW"),
              HasSubstr("the same AdamW"));
  EXPECT_THAT(ForOptimizer("torch/optim/rmsprop.py", "torch.optim.rmsprop.RMSprop"),
              Not(HasSubstr("dam")));
}

TEST_F(Advising, SmallLogitsBesideALargeOutputAreKeptAlone) {
  const std::string advice = ForOutputs({{{500, 3}, 6000}, {{500, 1024, 1024}, 2 * kGiB}}, "25000");
  EXPECT_THAT(advice,
              StartsWith("Trainer(preprocess_logits_for_metrics=lambda outputs, _: outputs[0])"));
  EXPECT_THAT(advice, Not(HasSubstr("eval_accumulation_steps"))) << "100 GiB, on a host with 22";
}

TEST_F(Advising, LargeLogitsAreReduced) {
  EXPECT_THAT(ForOutputs({{{40, 256, 51865}, 2 * kGiB}, {{40, 1500, 384}, 88 * kMiB}}, "4000"),
              HasSubstr("outputs[0].argmax(-1))"));
}

TEST_F(Advising, OutputsThatTheHostCanHoldAreKeptAsTheyAre) {
  EXPECT_THAT(ForOutputs({{{64, 256, 30522}, 2 * kGiB}}, "200"),
              StartsWith("TrainingArguments(eval_accumulation_steps=1)"));
}

TEST_F(Advising, ScoresAreKnownByTheirShape) {
  program_.failure.operation = "matmul";
  program_.failure.shape = {"float32", {8, 16384, 16384}};
  EXPECT_THAT(AdviceIn(program_.Fail(program_.At(5), 8 * kGiB)), HasSubstr("scaled_dot_product"));
  program_.failure.shape = {"float32", {32768, 65536}};
  EXPECT_THAT(AdviceIn(program_.Fail(program_.At(5), 8 * kGiB)),
              StartsWith("work through the rows"));
}

}  // namespace
}  // namespace gpuwatch
