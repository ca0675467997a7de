#include <cuda_runtime.h>

#include <cstdio>

int main() {
  void* data = nullptr;
  const cudaError_t result = cudaMalloc(&data, 5'000'000);  // first call
  printf("%d\n", result);
}
