// Makes one allocation of each kind through the shared runtime, and exits holding them. With an
// argument, it then resets the device, or asks for too much and exits, aborts or calls _exit.
#include <cuda_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

void Check(cudaError_t result) {
  if (result == cudaSuccess) return;
  fprintf(stderr, "CUDA error %d\n", result);
  exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view then = argc > 1 ? argv[1] : "";
  float* data = nullptr;
  Check(cudaSetDevice(0));  // init
  for (int i = 0; i < 3; ++i) {
    Check(cudaMalloc(&data, 3'000'001));  // linear
  }
  Check(cudaFree(data));
  size_t pitch = 0;
  Check(cudaMallocPitch(&data, &pitch, 1000, 300));  // pitched
  Check(cudaMallocManaged(&data, 50'000));           // managed
  Check(cudaMallocHost(&data, 6000));                // host
  Check(cudaHostAlloc(&data, 7000, 0));
  Check(cudaFreeHost(data));
  Check(cudaHostRegister(aligned_alloc(4096, 8192), 8192, 0));  // registered
  printf("%zu\n", pitch);
  if (then == "reset") Check(cudaDeviceReset());
  if (then.empty() || then == "reset") return 0;

  const cudaError_t result = cudaMalloc(&data, size_t{1} << 40);  // too much
  printf("%d %d\n", result, cudaGetLastError());
  fflush(stdout);
  if (then == "abort") abort();
  if (then == "_exit") _exit(1);
  return 1;
}
