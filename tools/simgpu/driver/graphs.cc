#include "tools/simgpu/driver/devices.h"
#include "tools/simgpu/driver/stream.h"
#include "tools/simgpu/values/interface.h"

struct CUgraphExec_st {
  CUgraph_st graph;
  uint64_t flags;
};

namespace gpuwatch::simgpu {
extern "C" {

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  RETURN_IF_ERROR(CheckInitialized());
  return graph == nullptr ? CUDA_ERROR_INVALID_VALUE : Output(graph, new CUgraph_st);
}

CUresult cuGraphDestroy(CUgraph graph) {
  RETURN_IF_ERROR(CheckInitialized());
  if (graph == nullptr) return CUDA_ERROR_INVALID_VALUE;
  delete graph;
  return CUDA_SUCCESS;
}

// A node's handle is its position, from 1.
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  if (graph == nullptr || count == nullptr) return CUDA_ERROR_INVALID_VALUE;
  for (size_t i = 0; nodes != nullptr && i < *count; ++i) {
    nodes[i] = Pointer<CUgraphNode>(i < graph->nodes.size() ? i + 1 : 0);
  }
  if (nodes == nullptr || *count > graph->nodes.size()) *count = graph->nodes.size();
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  RETURN_IF_ERROR(CheckContext());
  if (executable == nullptr || graph == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return Output(executable, new CUgraphExec_st{*graph, flags});
}

CUresult cuGraphInstantiateWithParams(CUgraphExec* executable, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  if (parameters == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult result = cuGraphInstantiateWithFlags(executable, graph, parameters->flags);
  parameters->hErrNode_out = nullptr;
  parameters->result_out =
      result == CUDA_SUCCESS ? CUDA_GRAPH_INSTANTIATE_SUCCESS : CUDA_GRAPH_INSTANTIATE_ERROR;
  return result;
}

// Nodes have no kinds here, so any graph with as many of them counts as having the same shape.
CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph,
                           CUgraphExecUpdateResultInfo* info) {
  if (executable == nullptr || graph == nullptr || info == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (graph->nodes.size() != executable->graph.nodes.size()) {
    *info = {.result = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
    return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  }
  executable->graph = *graph;
  *info = {.result = CU_GRAPH_EXEC_UPDATE_SUCCESS};
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  RETURN_IF_ERROR(CheckInitialized());
  if (executable == nullptr) return CUDA_ERROR_INVALID_VALUE;
  delete executable;
  return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  return executable == nullptr ? CUDA_ERROR_INVALID_VALUE : cuStreamQuery(stream);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  RETURN_IF_ERROR(cuGraphUpload(executable, stream));
  if (const TensorValues* values = ActiveTensorValues()) values->note_launch();
  for (const CUgraph_st::Node& node : executable->graph.nodes) {
    RETURN_IF_ERROR(node(executable->flags));
  }
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
