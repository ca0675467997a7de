// The driver's functions that are exported only so that spilling sees a program that links to them.
// Without --spill each is a jump to the real one, and a lookup by name gives the real one itself.
#pragma once

// clang-format off
#define GPUWATCH_AND_PTDS(X, symbol) X(symbol) X(symbol##_ptds)
#define GPUWATCH_AND_PTSZ(X, symbol) X(symbol) X(symbol##_ptsz)
#define GPUWATCH_AND_ASYNC(X, name, abi) \
  GPUWATCH_AND_PTDS(X, name##abi) GPUWATCH_AND_PTSZ(X, name##Async##abi)
#define GPUWATCH_MEMSET(X, name) GPUWATCH_AND_PTDS(X, name##_v2) GPUWATCH_AND_PTSZ(X, name##Async)
#define GPUWATCH_BOTH_ABIS(X, name) GPUWATCH_AND_PTSZ(X, name) GPUWATCH_AND_PTSZ(X, name##_v2)

#define GPUWATCH_SPILL_ONLY_HOOKS(X) \
  GPUWATCH_AND_ASYNC(X, cuMemcpy, ) GPUWATCH_AND_ASYNC(X, cuMemcpyPeer, ) \
  GPUWATCH_AND_ASYNC(X, cuMemcpyHtoD, _v2) GPUWATCH_AND_ASYNC(X, cuMemcpyDtoH, _v2) \
  GPUWATCH_AND_ASYNC(X, cuMemcpyDtoD, _v2) GPUWATCH_AND_ASYNC(X, cuMemcpy2D, _v2) \
  GPUWATCH_AND_ASYNC(X, cuMemcpy3D, _v2) GPUWATCH_AND_ASYNC(X, cuMemcpy3DPeer, ) \
  GPUWATCH_AND_PTDS(X, cuMemcpy2DUnaligned_v2) GPUWATCH_AND_PTDS(X, cuMemcpyDtoA_v2) \
  GPUWATCH_AND_PTDS(X, cuMemcpyAtoD_v2) \
  GPUWATCH_BOTH_ABIS(X, cuMemcpyBatchAsync) GPUWATCH_BOTH_ABIS(X, cuMemcpy3DBatchAsync) \
  GPUWATCH_AND_PTSZ(X, cuMemBatchDecompressAsync) \
  GPUWATCH_MEMSET(X, cuMemsetD8) GPUWATCH_MEMSET(X, cuMemsetD16) GPUWATCH_MEMSET(X, cuMemsetD32) \
  GPUWATCH_MEMSET(X, cuMemsetD2D8) GPUWATCH_MEMSET(X, cuMemsetD2D16) GPUWATCH_MEMSET(X, cuMemsetD2D32) \
  GPUWATCH_BOTH_ABIS(X, cuStreamWriteValue32) GPUWATCH_BOTH_ABIS(X, cuStreamWriteValue64) \
  GPUWATCH_BOTH_ABIS(X, cuStreamWaitValue32) GPUWATCH_BOTH_ABIS(X, cuStreamWaitValue64) \
  GPUWATCH_BOTH_ABIS(X, cuStreamBatchMemOp) GPUWATCH_BOTH_ABIS(X, cuStreamBeginCapture) \
  GPUWATCH_AND_PTSZ(X, cuStreamBeginCaptureToGraph) GPUWATCH_AND_PTSZ(X, cuStreamEndCapture) \
  X(cuMemGetAddressRange_v2) X(cuPointerGetAttribute) X(cuPointerGetAttributes) \
  X(cuPointerSetAttribute) X(cuCtxEnablePeerAccess) X(cuIpcGetMemHandle) \
  X(cuMemExportToShareableHandle) X(cuMemGetHandleForAddressRange) \
  X(cuMulticastBindAddr) X(cuMulticastBindAddr_v2)
// clang-format on

namespace gpuwatch {

bool IsSpillOnlyHook(const char* symbol);

}  // namespace gpuwatch
