#include "tests/unit/program_builder.h"

#include <utility>

#include "report/analysis/facts.h"
#include "report/causes/diagnosis.h"
#include "report/libraries/table.h"
#include "report/reader/census_reader.h"

namespace gpuwatch {

ProgramBuilder::ProgramBuilder(Bytes card_size) {
  card.gpu = {.ordinal = Ordinal{0}, .total = card_size, .capability = 80, .used = true};
  // Owners and models are pointed at, so they must never move.
  census->owners.reserve(256);
  census->models.reserve(32);
}

const Stack* ProgramBuilder::At(int line, std::initializer_list<Call> calls) {
  const auto frame = [&](const std::string& file, int number, const char* function, Code code) {
    Frame made = {.file = file, .line = number, .function = function, .code = code};
    made.short_file = file;
    made.tags = TagsOf(made);
    return &frames_.try_emplace({file, number, function}, made).first->second;
  };
  Stack stack;
  for (const Call& call : calls) {
    stack.frames.push_back(
        frame(std::string("/site-packages/") + call.file, 1, call.function, Code::kFramework));
  }
  stack.library = stack.frames.empty() ? nullptr : stack.frames.front();
  stack.user = stack.frames.emplace_back(frame("train.py", line, "main", Code::kUser));
  return &stacks_.try_emplace(stack.frames, stack).first->second;
}

ProgramBuilder::Address ProgramBuilder::Make(const Stack* stack, Bytes bytes, Layer layer) {
  const uint64_t tick = ++memory_.tick;
  auto site = std::ranges::find_if(memory_.sites, [&](const Site& known) {
    return known.stack == stack && known.layer == layer && known.gradients == gradients;
  });
  if (site == memory_.sites.end()) {
    site = memory_.sites.insert(
        site, {.stack = stack,
               .layer = layer,
               .client = layer == Layer::kTensor ? Client::kPyTorch : Client::kProgram,
               .gradients = gradients,
               .api = "cudaMalloc",
               .ordinal = Ordinal{0},
               .first_tick = tick});
  }
  site->history.samples.push_back({tick, 0, site->live.bytes, site->live.bytes + bytes, bytes});
  site->live = {site->live.bytes + bytes, site->live.count + 1};
  site->allocated = {site->allocated.bytes + bytes, site->allocated.count + 1};
  site->peak_bytes = std::max(site->peak_bytes, site->live.bytes);
  site->last_tick = tick;
  (layer == Layer::kTensor ? memory_.tensors : memory_.other) += bytes;

  capture::Block& block = memory_.blocks.emplace_back();
  block.address = std::exchange(next_address_, next_address_ + bytes);
  block.bytes = bytes;
  block.tick = tick;
  block.site = site - memory_.sites.begin();
  capture::LedgerEntry& change = memory_.recent.emplace_back();
  change.bytes = bytes;
  change.site = block.site;
  return block.address;
}

void ProgramBuilder::AddSegment(Bytes bytes) {
  next_address_ = Make(At(0), bytes, Layer::kDevice);
  memory_.sites[memory_.blocks.back().site].backs_tensors = true;
  memory_.other -= bytes;
}

void ProgramBuilder::Free(Address address) {
  const auto block = std::ranges::find_if(memory_.blocks, [&](const capture::Block& live) {
    return live.address == address && !memory_.sites[live.site].backs_tensors;
  });
  Site& site = memory_.sites[block->site];
  site.live = {site.live.bytes - block->bytes, site.live.count - 1};
  (site.layer == Layer::kTensor ? memory_.tensors : memory_.other) -= block->bytes;
  ++memory_.tick;
  capture::LedgerEntry& change = memory_.recent.emplace_back();
  change.bytes = -block->bytes;
  change.site = block->site;
  memory_.blocks.erase(block);
}

void ProgramBuilder::Free(const Addresses& addresses) {
  for (const Address address : addresses) Free(address);
}

census::Owner& ProgramBuilder::Keep(const std::string& path, const Addresses& addresses,
                                    census::Through through, Shape shape) {
  return census->owners.emplace_back(
      census::Owner{.path = path,
                    .variable = path.substr(0, path.find_first_of(".[")),
                    .origin = census::Origin::kVariable,
                    .through = through,
                    .tensors = {{Ordinal{0}, std::move(shape), addresses}}});
}

census::Model& ProgramBuilder::AddModel(const std::string& path, int layers, Bytes layer_size,
                                        int line) {
  layers_ = layers;
  Addresses weights(layers);
  for (Address& weight : weights) weight = Make(At(line, {kMoveModel}), layer_size);
  census::Model& model = census->models.emplace_back(
      census::Model{.path = path, .class_name = "Net", .dtype = "float32", .training = true});
  model.bytes = model.whole_bytes = model.trainable_bytes = layers * layer_size;
  census::Owner& owner = Keep(path, weights);
  owner.part = census::ModelPart::kWeights;
  owner.model = &model;
  return model;
}

ProgramBuilder::Addresses ProgramBuilder::Forward(Bytes activation, std::optional<int> layers) {
  Addresses made = {Make(At(kBatchLine), kMiB)};
  for (int layer = 0; layer < layers.value_or(layers_); ++layer) {
    const Address product = Make(InModel(), activation);
    made.push_back(Make(At(kForwardLine, {kModuleCall}), activation));
    Free(product);
  }
  return made;
}

ProgramBuilder::Address ProgramBuilder::Step(Bytes activation) {
  Addresses made = Forward(activation);
  const Address output = made.back();
  made.back() = Make(At(kBackwardLine, {kBackward}), activation);
  Free(made);
  return output;
}

std::shared_ptr<View> ProgramBuilder::Snapshot(Moment moment) {
  Breakdown& parts = card.breakdown;
  parts.tensors = memory_.tensors;
  parts.other_allocations = memory_.other;
  parts.free = card.gpu.total - parts.ours() - parts.other_processes;
  memory_.pool = memory_.tensors + parts.cache;
  auto view = std::make_shared<View>(View{moment, {memory_}, {card}});
  if (has_census && moment != Moment::kEnd) {
    JoinCensus(*census, view->ledgers[0]);
    view->census = census;
  }
  return view;
}

std::vector<Finding> ProgramBuilder::Fail(const Stack* stack, Bytes requested) {
  failure.stack = stack;
  failure.requested = requested;
  failure.gradients = gradients;
  failure.tick = memory_.tick;
  run_ = {.processes = {process}};
  Process& failed = run_.processes[0];
  failed.gpus = {card.gpu};
  failed.failures.push_back(failure);
  failed.oom = failure;
  if (failure.request == Request::kTensor) failed.oom->client = Client::kPyTorch;
  failed.at_oom = Snapshot(Moment::kOom);
  EstablishFacts(failed);
  Diagnose(run_);
  return run_.findings;
}

std::vector<Finding> ProgramBuilder::Explained(Bytes shortfall) {
  View view = *Snapshot(Moment::kPeak);
  for (const capture::Block& block : memory_.blocks) {
    view.ledgers[0].lifetimes.push_back(lifetimes[block.address]);
  }
  return Explain(process, *WithFacts(std::move(view)), Ordinal{0}, shortfall);
}

std::optional<Forecast> ProgramBuilder::Forecasted(ProcessState state) {
  Process now = process;
  now.state = state;
  now.latest = Snapshot(Moment::kEnd);
  EstablishFacts(now);
  Examine(now);
  return now.forecast;
}

}  // namespace gpuwatch
