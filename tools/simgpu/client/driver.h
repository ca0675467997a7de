#ifndef TOOLS_SIMGPU_CLIENT_DRIVER_H_
#define TOOLS_SIMGPU_CLIENT_DRIVER_H_

#include <cuda.h>

#include "tools/simgpu/driver/private_table.h"

// How the runtime and the other libraries reach the driver. Each has a copy of its own and takes
// the route that NVIDIA's do: dlopen, one dlsym, then the resolver.
namespace gpuwatch::simgpu {

// X(name, the version that introduced the ABI). Release and Reset ask for their older ABIs, as
// NVIDIA's runtime does.
#define SIMGPU_DRIVER_CALLS(X)                                  \
  X(cuInit, 2000)                                               \
  X(cuGetProcAddress, 12000)                                    \
  X(cuDriverGetVersion, 2020)                                   \
  X(cuCtxDisablePeerAccess, 4000)                               \
  X(cuCtxEnablePeerAccess, 4000)                                \
  X(cuCtxGetDevice, 2000)                                       \
  X(cuCtxGetLimit, 3010)                                        \
  X(cuCtxGetStreamPriorityRange, 5050)                          \
  X(cuGetExportTable, 3000)                                     \
  X(cuCtxGetCurrent, 4000)                                      \
  X(cuCtxPopCurrent, 4000)                                      \
  X(cuCtxPushCurrent, 4000)                                     \
  X(cuCtxSetCurrent, 4000)                                      \
  X(cuCtxSetLimit, 3010)                                        \
  X(cuCtxSynchronize, 2000)                                     \
  X(cuArray3DCreate, 3020)                                      \
  X(cuArrayDestroy, 2000)                                       \
  X(cuDeviceCanAccessPeer, 4000)                                \
  X(cuDeviceGet, 2000)                                          \
  X(cuDeviceGetAttribute, 2000)                                 \
  X(cuDeviceGetByPCIBusId, 4010)                                \
  X(cuDeviceGetCount, 2000)                                     \
  X(cuDeviceGetDefaultMemPool, 11020)                           \
  X(cuDeviceGetGraphMemAttribute, 11040)                        \
  X(cuDeviceGetMemPool, 11020)                                  \
  X(cuDeviceGetName, 2000)                                      \
  X(cuDeviceGetPCIBusId, 4010)                                  \
  X(cuDeviceGetUuid, 11040)                                     \
  X(cuDeviceGraphMemTrim, 11040)                                \
  X(cuDevicePrimaryCtxGetState, 7000)                           \
  X(cuDevicePrimaryCtxRelease, 7000)                            \
  X(cuDevicePrimaryCtxReset, 7000)                              \
  X(cuDevicePrimaryCtxRetain, 7000)                             \
  X(cuDevicePrimaryCtxSetFlags, 11000)                          \
  X(cuDeviceSetMemPool, 11020)                                  \
  X(cuDeviceTotalMem, 3020)                                     \
  X(cuEventCreate, 2000)                                        \
  X(cuEventDestroy, 4000)                                       \
  X(cuEventElapsedTime, 12080)                                  \
  X(cuEventQuery, 2000)                                         \
  X(cuEventSynchronize, 2000)                                   \
  X(cuFuncGetAttribute, 2020)                                   \
  X(cuFuncSetAttribute, 9000)                                   \
  X(cuGraphDestroy, 10000)                                      \
  X(cuGraphExecDestroy, 10000)                                  \
  X(cuGraphExecUpdate, 12000)                                   \
  X(cuGraphGetNodes, 10000)                                     \
  X(cuGraphInstantiateWithFlags, 11040)                         \
  X(cuIpcCloseMemHandle, 4010)                                  \
  X(cuIpcGetEventHandle, 4010)                                  \
  X(cuIpcGetMemHandle, 4010)                                    \
  X(cuIpcOpenEventHandle, 4010)                                 \
  X(cuIpcOpenMemHandle, 11000)                                  \
  X(cuMemAdvise, 12020)                                         \
  X(cuMemAlloc, 3020)                                           \
  X(cuMemAllocManaged, 6000)                                    \
  X(cuMemAllocPitch, 3020)                                      \
  X(cuMemFree, 3020)                                            \
  X(cuMemFreeHost, 2000)                                        \
  X(cuMemGetInfo, 3020)                                         \
  X(cuMemHostAlloc, 2020)                                       \
  X(cuMemHostGetDevicePointer, 3020)                            \
  X(cuMemHostRegister, 6050)                                    \
  X(cuMemHostUnregister, 4000)                                  \
  X(cuMemPoolCreate, 11020)                                     \
  X(cuMemPoolDestroy, 11020)                                    \
  X(cuMemPoolGetAttribute, 11020)                               \
  X(cuMemPoolSetAccess, 11020)                                  \
  X(cuMemPoolSetAttribute, 11020)                               \
  X(cuMemPoolTrimTo, 11020)                                     \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 7000) \
  X(cuPointerGetAttributes, 7000)                               \
  X(cuStreamCreateWithPriority, 5050)                           \
  X(cuStreamDestroy, 4000)                                      \
  X(cuThreadExchangeStreamCaptureMode, 10010)

// These are also asked for with the per-thread flag.
#define SIMGPU_DRIVER_STREAM_CALLS(X) \
  X(cuEventRecordWithFlags, 11010)    \
  X(cuGraphLaunch, 10000)             \
  X(cuLaunchHostFunc, 10000)          \
  X(cuLaunchKernel, 7000)             \
  X(cuMemAllocAsync, 11020)           \
  X(cuMemAllocFromPoolAsync, 11020)   \
  X(cuMemFreeAsync, 11020)            \
  X(cuMemPrefetchAsync, 12020)        \
  X(cuMemcpy2DAsync, 7000)            \
  X(cuMemcpyAsync, 7000)              \
  X(cuMemcpyDtoDAsync, 7000)          \
  X(cuMemcpyDtoHAsync, 7000)          \
  X(cuMemcpyHtoDAsync, 7000)          \
  X(cuMemsetD8Async, 7000)            \
  X(cuStreamBeginCapture, 10010)      \
  X(cuStreamEndCapture, 10000)        \
  X(cuStreamGetCaptureInfo, 12030)    \
  X(cuStreamGetFlags, 7000)           \
  X(cuStreamGetId, 12000)             \
  X(cuStreamGetPriority, 7000)        \
  X(cuStreamQuery, 7000)              \
  X(cuStreamSynchronize, 7000)        \
  X(cuStreamWaitEvent, 7000)

struct Driver {
#define SIMGPU_MEMBER(name, version) decltype(&::name) name;
  SIMGPU_DRIVER_CALLS(SIMGPU_MEMBER)
  SIMGPU_DRIVER_STREAM_CALLS(SIMGPU_MEMBER)
#undef SIMGPU_MEMBER
  const PrivateTable* private_table;  // once the driver has started
};

// The runtime's cudaErrorInsufficientDriver, which has no name among the driver's results.
inline constexpr CUresult kNoDriver = static_cast<CUresult>(35);

// Each does its work once, and repeats its result. Starting is loading, then cuInit.
CUresult LoadDriver();
CUresult StartDriver();

// Usable once LoadDriver has succeeded.
const Driver& LoadedDriver();

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_CLIENT_DRIVER_H_
