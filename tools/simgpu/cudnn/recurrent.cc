#include <numeric>

#include "tools/simgpu/cudnn/common.h"

// RNN, LSTM and GRU. The caller lays its parameters out as cuDNN says, so those sizes are exact.
// The scratch sizes follow what an H100 asked for, and a layer can't run without them.
namespace gpuwatch::simgpu {
namespace {

enum Cell : int { kLstm = 2, kGru = 3 };
enum DataType : int { kFloat = 0, kDouble = 1 };
constexpr int kTrainingMode = 1;
constexpr size_t kLayerWorkspaceBytes = 8 << 20;
constexpr size_t kDropoutStateBytes = 512 << 10;

struct Sequences {
  size_t tokens;
};

// A layer is one direction of one level. It holds the gates' input matrices, their recurrent ones,
// any projection, then two biases a gate.
struct Network {
  size_t element_bytes() const { return type == kDouble ? 8 : type == kFloat ? 4 : 2; }
  size_t inputs_of(int layer) const { return layer < directions ? inputs : outputs * directions; }
  size_t projection_elements() const { return outputs < hidden ? outputs * hidden : 0; }

  size_t MatrixElements(int layer) const {
    return gates * hidden * (inputs_of(layer) + outputs) + projection_elements();
  }

  size_t ElementsBefore(int layer) const {
    size_t elements = 0;
    for (int i = 0; i < layer; ++i) elements += MatrixElements(i) + 2 * gates * hidden;
    return elements;
  }

  DataType type;
  int directions;
  int layers;
  size_t gates;
  size_t inputs;
  size_t hidden;
  size_t outputs;
};

struct Slice {
  size_t offset;
  size_t rows;  // 0 where the network has no such parameter
  size_t columns;
};

Slice Matrix(const Network& network, int layer, size_t index) {
  const size_t gates = network.gates;
  const size_t input_elements = network.hidden * network.inputs_of(layer);
  if (index < gates) return {index * input_elements, network.hidden, network.inputs_of(layer)};
  const size_t offset = gates * input_elements + (index - gates) * network.hidden * network.outputs;
  if (index < 2 * gates) return {offset, network.hidden, network.outputs};
  return {offset, network.projection_elements() > 0 ? network.outputs : 0, network.hidden};
}

Slice Bias(const Network& network, int layer, size_t index) {
  return {network.MatrixElements(layer) + index * network.hidden,
          index < 2 * network.gates ? network.hidden : 0, 1};
}

void Describe(const Network& network, char* layer_start, Slice slice, TensorDescriptor* tensor,
              void** address) {
  const int rows = static_cast<int>(slice.rows);
  const int columns = static_cast<int>(slice.columns);
  Output(tensor,
         TensorDescriptor{
             network.type, rows == 0 ? 0 : 3, {1, rows, columns}, {rows * columns, columns, 1}});
  Output(address, rows == 0 ? nullptr : layer_start + slice.offset * network.element_bytes());
}

}  // namespace

extern "C" {

SIMGPU_CUDNN_DESCRIPTOR(Dropout, EmptyDescriptor)
SIMGPU_CUDNN_DESCRIPTOR(RNN, Network)
SIMGPU_CUDNN_DESCRIPTOR(RNNData, Sequences)

CudnnStatus cudnnDropoutGetStatesSize(Handle*, size_t* bytes) {
  return Output(bytes, kDropoutStateBytes);
}

CudnnStatus cudnnSetDropoutDescriptor(EmptyDescriptor* dropout) {
  return Output(dropout, EmptyDescriptor{});
}
CudnnStatus cudnnRestoreDropoutDescriptor(EmptyDescriptor* dropout) {
  return Output(dropout, EmptyDescriptor{});
}

CudnnStatus cudnnSetRNNDescriptor_v8(Network* network, int /*algorithm*/, Cell cell, int /*biases*/,
                                     int bidirectional, int /*input_mode*/, DataType type,
                                     int /*precision*/, int /*math*/, unsigned inputs,
                                     unsigned hidden, unsigned outputs, int levels) {
  const int directions = bidirectional == 0 ? 1 : 2;
  const size_t gates = cell == kLstm ? 4 : cell == kGru ? 3 : 1;
  return Output(network,
                Network{type, directions, levels * directions, gates, inputs, hidden, outputs});
}

CudnnStatus cudnnSetRNNDataDescriptor(Sequences* sequences, DataType, int /*layout*/,
                                      unsigned /*longest*/, unsigned batch, int /*width*/,
                                      const int* lengths) {
  if (lengths == nullptr) return kCudnnBadParam;
  return Output(sequences, Sequences{std::accumulate(lengths, lengths + batch, size_t{0})});
}

CudnnStatus cudnnGetRNNWeightSpaceSize(Handle*, const Network* network, size_t* bytes) {
  if (network == nullptr) return kCudnnBadParam;
  return Output(bytes, network->ElementsBefore(network->layers) * network->element_bytes());
}

CudnnStatus cudnnGetRNNWeightParams(Handle*, const Network* network, int layer, size_t /*bytes*/,
                                    char* weights, unsigned index, TensorDescriptor* matrix,
                                    void** matrix_address, TensorDescriptor* bias,
                                    void** bias_address) {
  if (network == nullptr || layer >= network->layers || index > 2 * network->gates) {
    return kCudnnBadParam;
  }
  char* start = weights + network->ElementsBefore(layer) * network->element_bytes();
  Describe(*network, start, Matrix(*network, layer, index), matrix, matrix_address);
  Describe(*network, start, Bias(*network, layer, index), bias, bias_address);
  return kCudnnSuccess;
}

CudnnStatus cudnnGetRNNTempSpaceSizes(Handle*, const Network* network, int mode,
                                      const Sequences* sequences, size_t* workspace_bytes,
                                      size_t* reserve_bytes) {
  if (network == nullptr || sequences == nullptr) return kCudnnBadParam;
  const size_t state_bytes = sequences->tokens * network->hidden * network->element_bytes();
  // For each token, a layer saves its output and its gates. A GRU has two sums for each gate, and
  // an LSTM has its cell, and its output before any projection. The last output is the caller's.
  const size_t gates = network->gates;
  const size_t saved = 1 +
                       (gates == 3   ? 6
                        : gates == 4 ? 5
                                     : 1) +
                       (network->projection_elements() > 0);
  const size_t saved_bytes = state_bytes * (saved * network->layers - network->directions);
  Output(reserve_bytes, mode == kTrainingMode ? saved_bytes : 0);
  // A copy of the weights, a little for each layer's products, and for each direction two copies of
  // the input and a few states. How many states is a fit to what was measured.
  const size_t weights = network->ElementsBefore(network->layers) * network->element_bytes();
  const size_t input = sequences->tokens * network->inputs * network->element_bytes();
  const size_t states = (gates + (network->directions == 2 ? 9 : 5)) * state_bytes / 2;
  return Output(workspace_bytes, weights + network->layers * kLayerWorkspaceBytes +
                                     network->directions * (2 * input + states));
}

SIMGPU_CUDNN_COMPUTE(cudnnRNNBackwardData_v8)
SIMGPU_CUDNN_COMPUTE(cudnnRNNBackwardWeights_v8)
SIMGPU_CUDNN_COMPUTE(cudnnRNNForward)

}  // extern "C"
}  // namespace gpuwatch::simgpu
