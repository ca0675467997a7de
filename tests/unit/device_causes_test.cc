// Each cause that is about which GPU was used, beside a program that looks like it and is right.
#include "interpose/capture/places.h"
#include "report/causes/diagnosis.h"
#include "tests/unit/findings.h"

namespace gpuwatch {
namespace {

constexpr int kNoDevice = 100;
constexpr int kInvalidDevice = 101;
constexpr Call kReplicate = {"torch/nn/parallel/data_parallel.py", "forward"};

// A process on a machine with four GPUs. Each call is one more step of its device story.
class DeviceCause : public testing::Test {
 protected:
  DeviceCause() { Reset(); }

  void Reset() {
    process = {};
    for (int i = 0; i < 4; ++i) {
      process.machine.push_back(
          {.index = SmiIndex{i}, .uuid = UuidOf(i), .total = 16 * kGiB, .free = 16 * kGiB});
    }
  }

  static std::string UuidOf(int index) { return "GPU-0000000" + std::to_string(index); }

  Event& Add(EventKind kind, const Stack* stack, int ordinal = -1) {
    return process.story.emplace_back(
        Event{.kind = kind, .ordinal = Ordinal{ordinal}, .stack = stack, .name = "cuMemAlloc"});
  }

  void Set(EventKind kind, const Stack* stack, const std::string& value) {
    Event& event = Add(kind, stack);
    event.name = capture::kVisibleDevices;
    event.value = value;
  }
  void LaunchWith(const std::string& value) { Set(EventKind::kVariableAtLaunch, &kNoStack, value); }
  void Write(int line, const std::string& value) {
    Set(EventKind::kVariableWrite, code.At(line), value);
  }

  // CUDA starts, and shows these GPUs, given by nvidia-smi's numbers.
  void Start(int line, const std::vector<int>& shown, const char* variable = nullptr) {
    if (variable) Set(EventKind::kVariableAtInit, code.At(line), variable);
    Add(EventKind::kInit, code.At(line)).result = shown.empty() ? kNoDevice : 0;
    for (const int index : shown) {
      process.gpus.push_back({.ordinal = Ordinal{static_cast<int>(process.gpus.size())},
                              .smi_index = SmiIndex{index},
                              .uuid = UuidOf(index),
                              .total = 16 * kGiB});
    }
  }

  void Use(const Stack* stack, int ordinal, Bytes bytes = kGiB) {
    Add(EventKind::kContext, stack, ordinal);
    Add(EventKind::kUse, stack, ordinal);
    process.gpus.at(ordinal).used = true;
    View view = *process.latest;
    const Site site = {.stack = stack, .live = {bytes, 1}, .allocated = {bytes, 1}};
    view.ledgers.push_back({.ordinal = Ordinal{ordinal},
                            .sites = {site},
                            .tensors = bytes,
                            .peak_tensors = bytes,
                            .peak_footprint = bytes});
    process.latest = std::make_shared<View>(std::move(view));
  }

  // Ends the process, and starts another.
  std::vector<Finding> Found(std::vector<Process> others = {}) {
    others.push_back(process);
    run_ = {.processes = std::move(others)};
    Reset();
    Diagnose(run_);
    return run_.findings;
  }

  void ExpectOnly(const std::string& cause, int line, const std::string& advice,
                  std::vector<Process> others = {}) {
    const std::vector<Finding> findings = Found(std::move(others));
    ASSERT_THAT(Ids(findings), ElementsAre(cause));
    EXPECT_EQ(findings[0].stack->user->line, line);
    EXPECT_THAT(AdviceIn(findings), HasSubstr(advice));
  }

  ProgramBuilder code;
  Process process;

 private:
  gpuwatch::Run run_;
};

TEST_F(DeviceCause, AGpuIsUsedThoughTheCpuWasAskedFor) {
  process.cpu_request = "--no_cuda";
  Start(1, {0});
  Use(code.At(5), 0);
  ExpectOnly("gpu-used-when-disabled", 5, "CUDA_VISIBLE_DEVICES=\"\"");

  process.cpu_request = "--no_cuda";
  Start(1, {0});
  EXPECT_THAT(Ids(Found()), IsEmpty()) << "counting GPUs isn't using one";
}

TEST_F(DeviceCause, AnotherGpuIsUsedThanWasExpected) {
  process.expected_gpus = "2";
  Start(1, {0, 1, 2, 3});
  Add(EventKind::kViolation, code.At(5), 0);
  Use(code.At(5), 0);
  ExpectOnly("unexpected-gpu", 5, "cuda:2");

  process.expected_gpus = "2";
  Start(1, {0, 1, 2, 3});
  Use(code.At(5), 2);
  EXPECT_THAT(Ids(Found()), IsEmpty());
}

TEST_F(DeviceCause, TheVariableIsSetAfterCudaHasStarted) {
  Start(2, {0, 1, 2, 3});
  Write(3, "1");
  Use(code.At(5), 0);
  ExpectOnly("visible-devices-too-late", 3, "train.py:2");

  Start(2, {0, 1, 2, 3});
  Write(3, "1");
  Add(EventKind::kChild, code.At(4));
  Use(code.At(5), 0);
  EXPECT_THAT(Ids(Found()), IsEmpty()) << "it was set for the child";
}

TEST_F(DeviceCause, TheProgramReplacesTheListThatItWasGiven) {
  LaunchWith("2,3");
  Write(1, "0");
  Start(2, {0}, "0");
  Use(code.At(5), 0);
  ExpectOnly("visible-devices-overwritten", 1, "delete");

  LaunchWith("2,3");
  Write(1, "3");
  Start(2, {3}, "3");
  Use(code.At(5), 0);
  EXPECT_THAT(Ids(Found()), IsEmpty()) << "it chose among its own";
}

TEST_F(DeviceCause, TheListNamesAGpuThatIsNotThere) {
  Write(1, "1,7,2");
  Start(2, {1}, "1,7,2");
  ExpectOnly("visible-devices-invalid", 1, "CUDA_VISIBLE_DEVICES=1,2");

  Write(1, "");
  Start(2, {}, "");
  EXPECT_THAT(Ids(Found()), IsEmpty()) << "an empty list is meant to hide them all";
}

TEST_F(DeviceCause, AGpuIsAskedForByItsNumberFromBeforeTheList) {
  Start(1, {2}, "2");
  Add(EventKind::kSelection, code.At(4), 2).result = kInvalidDevice;
  ExpectOnly("device-numbering", 4, "cuda:0");

  Start(1, {2}, "2");
  Add(EventKind::kSelection, code.At(4), 0);
  Use(code.At(5), 0);
  EXPECT_THAT(Ids(Found()), IsEmpty());
}

TEST_F(DeviceCause, CudaOrdersTheGpusOtherwiseThanNvidiaSmi) {
  Start(1, {3, 2, 1, 0});
  Use(code.At(5), 0);
  ExpectOnly("device-numbering", 5, "CUDA_DEVICE_ORDER=PCI_BUS_ID");

  Start(1, {3, 2, 1, 0});
  Use(code.At(5), 0);
  Use(code.At(6), 3);
  EXPECT_THAT(Ids(Found()), IsEmpty()) << "either order gives these two cards";
}

TEST_F(DeviceCause, TrainerTakesEveryGpu) {
  Start(1, {0, 1});
  Use(code.At(8, {kMoveModel}), 0);
  Use(code.At(9, {kReplicate, kModuleCall, kTrainerLoop}), 1);
  ExpectOnly("implicit-data-parallel", 9, "torchrun --nproc-per-node 2");

  Start(1, {0, 1});
  Use(code.At(8, {kMoveModel}), 0);
  Use(code.At(9, {kReplicate, kModuleCall}), 1);
  EXPECT_THAT(Ids(Found()), IsEmpty()) << "the user's own loop asked for it";
}

TEST_F(DeviceCause, AContextIsMadeOnAGpuThatDoesNoWork) {
  Start(1, {0, 1});
  Use(code.At(3), 0, 512);
  Use(code.InModel(), 1);
  ExpectOnly("stray-context", 3, "set_device(1)");

  Start(1, {0, 1});
  Use(code.InModel(), 0, 512);
  Use(code.InModel(), 1);
  EXPECT_THAT(Ids(Found()), IsEmpty()) << "a small part of the model runs there";
}

TEST_F(DeviceCause, AForkedChildUsesCudaAfterItsParent) {
  process.ancestors_init = code.At(2);
  Add(EventKind::kUseAfterFork,
      code.At(7, {{"torch/utils/data/_utils/worker.py", "_worker_loop"}}));
  ExpectOnly("fork-after-init", 2, "spawn");

  process.ancestors_init = code.At(2);
  EXPECT_THAT(Ids(Found()), IsEmpty()) << "the child keeps to the CPU";
}

TEST_F(DeviceCause, RanksShareAGpuWhileAnotherIsIdle) {
  const auto rank = [&](int number, const std::vector<int>& shown, int ordinal) {
    Reset();
    process.rank = number;
    Start(1, shown);
    Use(code.At(6, {kMoveModel}), ordinal);
    return process;
  };
  const Process first = rank(0, {0, 1}, 0);
  rank(1, {0, 1}, 0);
  ExpectOnly("ranks-share-gpu", 6, "LOCAL_RANK", {first});

  rank(1, {0, 1}, 1);
  EXPECT_THAT(Ids(Found({first})), IsEmpty());
  const Process alone = rank(0, {0}, 0);
  rank(1, {0}, 0);
  EXPECT_THAT(Ids(Found({alone})), IsEmpty()) << "there is no other GPU";
}

}  // namespace
}  // namespace gpuwatch
