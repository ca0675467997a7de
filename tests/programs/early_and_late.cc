// A library of the program's own, whose constructor runs before a preload's and whose destructor
// runs after. With MAIN defined, the program.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

#ifdef MAIN
int main() {}
#else
namespace {

[[gnu::constructor]] void Early() {
  CUcontext context = nullptr;
  CUdeviceptr address = 0;
  setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
  cuInit(0);
  cuCtxCreate(&context, nullptr, 0, 0);
  printf("%d\n", cuMemAlloc(&address, 1111));  // early
}

[[gnu::destructor]] void Late() {
  CUdeviceptr address = 0;
  printf("%d\n", cuMemAlloc(&address, 2222));  // late
}

}  // namespace
#endif
