#include <algorithm>
#include <cstdint>
#include <iterator>

#include "tools/simgpu/cudnn/common.h"
#include "tools/simgpu/cudnn/convolution.h"
#include "tools/simgpu/state/notes.h"
#include "tools/simgpu/state/state.h"

// The graph API, through which PyTorch runs convolutions, and attention at capability 9.0. A
// convolution's workspace is optional, since the last engine wants none. Attention needs its own.
namespace gpuwatch::simgpu {
namespace {

constexpr int64_t kEngines = static_cast<int64_t>(Engine::kCount);

constexpr int kDescriptorType = 15;
constexpr int kTensorCoreNote = 0;

enum Attribute : int {
  kHeuristicResults = 202,
  kConfigEngine = 300,
  kConfigKnobChoices = 302,
  kConfigWorkspaceSize = 303,
  kConfigSharedMemory = 304,
  kPlanConfig = 401,
  kPlanWorkspaceSize = 402,
  kForwardFilter = 703,
  kInputGradientFilter = 709,
  kFilterGradientFilter = 715,
  kGraphEngineCount = 802,
  kTensorType = 901,
  kTensorDimensions = 902,
  kTensorStrides = 903,
  kEngineIndex = 1301,
  kEngineKnobs = 1302,
  kEngineNumericalNotes = 1303,
  kEngineBehaviorNotes = 1305,
  kProductLeft = 1520,
  kProductRight = 1521,
  kAttentionQuery = 2800,
  kAttentionBackwardQuery = 2851,
};

// One type serves from tensor to plan. Each takes these over from the descriptors that it is given.
struct Descriptor {
  Tensor tensor;
  Convolution convolution;
  int64_t engine;
  int products;  // of matrices, which only attention has
  int64_t query_elements;
  int64_t heads;
  Tensor key;  // of the operands on the right of a product, the one with the fewest heads
};

// Attention's forward pass has two products, and its backward pass five.
constexpr int kForwardProducts = 2;
constexpr int kBackwardProducts = 5;

void NoteProduct(Descriptor& operation, Attribute name, const Tensor& operand) {
  if (name == kProductLeft) {
    operation.products = 1;
    operation.heads = operand.sizes[1];
  } else if (name == kProductRight) {
    operation.key = operand;
  } else if (name == kAttentionQuery) {
    operation.products = kForwardProducts;
  } else if (name == kAttentionBackwardQuery) {
    operation.products = kBackwardProducts;
    operation.query_elements = operand.elements();
  }
}

void NoteOperand(Convolution& convolution, Attribute name, const Tensor& operand) {
  // Each pass names its filter, its input and its output, in that order.
  const auto take = [&](Attribute filter, Convolution::Pass pass) {
    Tensor* const places[] = {&convolution.filter, &convolution.input, &convolution.output};
    if (name < filter || name >= filter + std::ssize(places)) return;
    *places[name - filter] = operand;
    convolution.pass = pass;
  };
  take(kForwardFilter, Convolution::kForward);
  take(kInputGradientFilter, Convolution::kInputGradient);
  take(kFilterGradientFilter, Convolution::kFilterGradient);
}

void SetDimensions(Tensor& tensor, const int64_t* sizes, int64_t rank) {
  for (int64_t i = 0; i < std::ssize(tensor.sizes); ++i) tensor.sizes[i] = i < rank ? sizes[i] : 1;
  tensor.is_volume = rank > 4;
}

int64_t AttentionWorkspaceBytes(const Descriptor& plan) {
  if (plan.products <= kForwardProducts) return 0;
  // Where heads share keys and values, each head first gets their gradients by itself.
  const int64_t key_heads = plan.key.sizes[1];
  const int64_t sharers = key_heads > 0 && plan.heads > key_heads ? plan.heads / key_heads : 0;
  // The query's gradient is summed in float32. Whoever spells out each product of the graph sets
  // that memory aside, and then names no query.
  return 4 * (plan.query_elements + sharers * plan.key.elements());
}

int64_t WorkspaceBytes(const Descriptor& plan) {
  if (plan.products > 0) return AttentionWorkspaceBytes(plan);
  const State* state = SharedState();
  if (state == nullptr || !state->convolution_workspace) return 0;
  return plan.convolution.WorkspaceBytes(Engine{plan.engine}, state->capability);
}

void Absorb(Descriptor& whole, const Descriptor& part) {
  if (part.convolution.pass != Convolution::kNone) whole.convolution = part.convolution;
  whole.query_elements = std::max(whole.query_elements, part.query_elements);
  whole.products += part.products;
  whole.heads = std::max(whole.heads, part.heads);
  if (part.key.sizes[1] > 0 && (whole.key.sizes[1] == 0 || part.key.sizes[1] < whole.key.sizes[1]))
    whole.key = part.key;
  if (part.engine != 0) whole.engine = part.engine;
}

// Writes as many values as there is room for. Returns how many there are, or -1.
int64_t GetValues(const Descriptor& descriptor, Attribute name, int64_t room, void* values) {
  const auto number = [=](int64_t value) {
    if (room > 0) *static_cast<int64_t*>(values) = value;
    return 1;
  };
  auto* const* descriptors = static_cast<Descriptor* const*>(values);
  switch (name) {
    case kHeuristicResults:
      for (int64_t engine = 0; engine < room && engine < kEngines; ++engine) {
        *descriptors[engine] = descriptor;
        descriptors[engine]->engine = engine;
      }
      return kEngines;
    case kConfigEngine:
    case kPlanConfig:
      if (room > 0) *descriptors[0] = descriptor;
      return 1;
    case kConfigWorkspaceSize:
    case kPlanWorkspaceSize:
      return number(WorkspaceBytes(descriptor));
    case kConfigSharedMemory:
      if (room > 0) *static_cast<int32_t*>(values) = 0;
      return 1;
    case kGraphEngineCount:
      return number(kEngines);
    case kEngineIndex:
      return number(descriptor.engine);
    case kEngineNumericalNotes:
      // With allow_tf32 off, PyTorch passes over such an engine for float32.
      if (descriptor.engine != 0 || descriptor.convolution.pass == Convolution::kNone) return 0;
      if (room > 0) *static_cast<int*>(values) = kTensorCoreNote;
      return 1;
    case kConfigKnobChoices:
    case kEngineKnobs:
    case kEngineBehaviorNotes:
      return 0;
    default:
      return -1;
  }
}

}  // namespace

extern "C" {

CudnnStatus cudnnBackendCreateDescriptor(int /*kind*/, Descriptor** descriptor) {
  return Create(descriptor) ? kCudnnSuccess : kCudnnHostAllocationFailed;
}

CudnnStatus cudnnBackendDestroyDescriptor(Descriptor* descriptor) {
  free(descriptor);
  return kCudnnSuccess;
}

CudnnStatus cudnnBackendFinalize(const Descriptor* descriptor) {
  return descriptor == nullptr ? kCudnnBadParam : kCudnnSuccess;
}

CudnnStatus cudnnBackendSetAttribute(Descriptor* descriptor, Attribute name, int type,
                                     int64_t count, const void* values) {
  if (descriptor == nullptr || (values == nullptr && count > 0)) return kCudnnBadParam;
  const auto* numbers = static_cast<const int64_t*>(values);
  if (name == kTensorDimensions) {
    SetDimensions(descriptor->tensor, numbers, count);
  } else if (name == kTensorStrides && count > 1) {
    descriptor->tensor.channels_last = numbers[1] == 1;
  } else if (name == kTensorType && count > 0) {
    descriptor->tensor.type = *static_cast<const Tensor::Type*>(values);
  } else if (name == kEngineIndex && count > 0) {
    descriptor->engine = numbers[0];
  } else if (type == kDescriptorType) {
    const auto* parts = static_cast<const Descriptor* const*>(values);
    for (int64_t i = 0; i < count; ++i) {
      if (parts[i] == nullptr) continue;
      Absorb(*descriptor, *parts[i]);
      NoteProduct(*descriptor, name, parts[i]->tensor);
      NoteOperand(descriptor->convolution, name, parts[i]->tensor);
    }
    if (descriptor->products > 0) NoteFusedAttention();
  }
  return kCudnnSuccess;
}

CudnnStatus cudnnBackendGetAttribute(const Descriptor* descriptor, Attribute name, int /*type*/,
                                     int64_t room, int64_t* count, void* values) {
  if (descriptor == nullptr) return kCudnnBadParam;
  if (values == nullptr) room = 0;
  const int64_t available = GetValues(*descriptor, name, room, values);
  if (available < 0) return Refuse(__func__, kCudnnNotSupported);
  if (count != nullptr) *count = room > 0 && room < available ? room : available;
  return kCudnnSuccess;
}

CudnnStatus cudnnBackendExecute(const Handle* handle, const Descriptor* plan) {
  State* state = SharedState();
  if (plan != nullptr && plan->products == 0 && state != nullptr) {
    const uint64_t bytes = WorkspaceBytes(*plan);
    uint64_t largest = state->largest_workspace;
    while (largest < bytes && !state->largest_workspace.compare_exchange_weak(largest, bytes)) {
    }
  }
  return Compute(handle);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
