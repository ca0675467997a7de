// A video filter with a bug: it makes a scratch buffer for each frame, and never frees one.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

namespace {

void Check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  fprintf(stderr, "leak: CUDA error %d\n", result);
  exit(1);
}

void FilterFrame(size_t frame_bytes) {
  CUdeviceptr frame = 0;
  CUdeviceptr scratch = 0;
  Check(cuMemAlloc(&frame, frame_bytes));
  Check(cuMemAlloc(&scratch, 4 * frame_bytes));
  Check(cuMemFree(frame));
}

}  // namespace

int main() {
  CUcontext context = nullptr;
  Check(cuInit(0));
  Check(cuDevicePrimaryCtxRetain(&context, 0));
  Check(cuCtxSetCurrent(context));
  CUdeviceptr lookup_table = 0;
  Check(cuMemAlloc(&lookup_table, 128 << 20));
  for (;;) FilterFrame(64 << 20);
}
