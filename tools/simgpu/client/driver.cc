#include "tools/simgpu/client/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include "tools/simgpu/client/tensor_values.h"

namespace gpuwatch::simgpu {
namespace {

Driver driver;
pthread_once_t load_once = PTHREAD_ONCE_INIT;
pthread_once_t start_once = PTHREAD_ONCE_INIT;
CUresult load_result = kNoDriver;
CUresult start_result = kNoDriver;

void Load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return;
  const auto resolver =
      reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(library, "cuGetProcAddress_v2"));
  if (resolver == nullptr) return;

  const auto resolve = [resolver](const char* name, int version, cuuint64_t flags) {
    void* function = nullptr;
    resolver(name, &function, version, flags, nullptr);
    return function;
  };
  resolve("", 0, CU_GET_PROC_ADDRESS_DEFAULT);
  resolve("cuGetProcAddress", 11030, CU_GET_PROC_ADDRESS_DEFAULT);

  bool complete = true;
#define SIMGPU_RESOLVE(name, version)                        \
  driver.name = reinterpret_cast<decltype(driver.name)>(     \
      resolve(#name, version, CU_GET_PROC_ADDRESS_DEFAULT)); \
  complete &= driver.name != nullptr;
  SIMGPU_DRIVER_CALLS(SIMGPU_RESOLVE)
  SIMGPU_DRIVER_STREAM_CALLS(SIMGPU_RESOLVE)
#undef SIMGPU_RESOLVE

  // The simulation has one default stream, so the answers are not needed. An interposer should
  // still be asked.
#define SIMGPU_ASK(name, version) \
  resolve(#name, version, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  SIMGPU_DRIVER_STREAM_CALLS(SIMGPU_ASK)
#undef SIMGPU_ASK

  AddTensorValues(driver);
  if (complete) load_result = CUDA_SUCCESS;
}

void Start() {
  int version = 0;
  start_result = LoadDriver();
  if (start_result == CUDA_SUCCESS)
    start_result = driver.cuGetExportTable(reinterpret_cast<const void**>(&driver.private_table),
                                           &PrivateTable::kId);
  if (start_result == CUDA_SUCCESS) start_result = driver.cuDriverGetVersion(&version);
  if (start_result == CUDA_SUCCESS) start_result = driver.cuInit(0);
}

}  // namespace

CUresult LoadDriver() {
  pthread_once(&load_once, Load);
  return load_result;
}

CUresult StartDriver() {
  pthread_once(&start_once, Start);
  return start_result;
}

const Driver& LoadedDriver() { return driver; }

}  // namespace gpuwatch::simgpu
