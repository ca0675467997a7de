// Built with nvcc's default, the static runtime. Runs a kernel, then asks for too much.
#include <cuda_runtime.h>

#include <cstdio>

__global__ void Fill(int* out) { *out = 7; }

int main() {
  int* data = nullptr;
  cudaMalloc(&data, 1'000'000);  // freed
  cudaFree(data);
  cudaMalloc(&data, size_t{64} << 20);  // held
  Fill<<<1, 1>>>(data);
  int value = 0;
  cudaMemcpy(&value, data, sizeof(value), cudaMemcpyDeviceToHost);
  const cudaError_t result = cudaMalloc(&data, size_t{20} << 30);  // too much
  printf("%d %d\n", value, result);
}
