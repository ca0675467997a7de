// Prints whether it could allocate, then the last error and the value that it reads back.
#include <cstdio>

__global__ void Increment(int* value) { ++*value; }

int main() {
  int* on_device = nullptr;
  int value = 41;
  const cudaError_t allocated = cudaMalloc(&on_device, sizeof(value));
  printf("%s\n", cudaGetErrorName(allocated));
  if (allocated != cudaSuccess) return 1;
  cudaMemcpy(on_device, &value, sizeof(value), cudaMemcpyHostToDevice);
  Increment<<<1, 1>>>(on_device);
  cudaMemcpy(&value, on_device, sizeof(value), cudaMemcpyDeviceToHost);
  printf("%s\n%d\n", cudaGetErrorName(cudaGetLastError()), value);
}
