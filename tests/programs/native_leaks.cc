// Native programs that run out of memory. The first argument chooses one; a second fixes it.
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstdlib>
#include <deque>
#include <string_view>

namespace {

constexpr size_t kMiB = 1 << 20;

void Check(int result) {
  if (result != 0) exit(1);
}

void EarlyReturn(int frame, bool fixed) {
  void* image = nullptr;
  void* scratch = nullptr;
  Check(cudaMalloc(&image, 200 * kMiB));
  Check(cudaMalloc(&scratch, 40 * kMiB));  // early return
  Check(cudaFree(image));
  if (frame % 3 == 0 && !fixed) return;
  Check(cudaFree(scratch));
}

void HandlePerCall(bool fixed) {
  static auto* const create = reinterpret_cast<int (*)(void**)>(
      dlsym(dlopen("libcublas.so.13", RTLD_NOW), "cublasCreate_v2"));
  static void* handle = nullptr;
  if (!fixed || !handle) Check(create(&handle));  // handle
}

// None of this is a leak: a pool that grew and stopped, a bounded queue, and one table.
void LookAlikes() {
  void* block = nullptr;
  for (int i = 0; i < 8; ++i) Check(cudaMalloc(&block, 100 * kMiB));
  std::deque<void*> queue;
  for (int i = 0; i < 100; ++i) {
    Check(cudaMalloc(&queue.emplace_back(), 50 * kMiB));
    if (queue.size() <= 10) continue;
    Check(cudaFree(queue.front()));
    queue.pop_front();
  }
  Check(cudaMalloc(&block, 500 * kMiB));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view name = argv[1];
  Check(cudaSetDevice(0));
  if (name == "look-alikes") LookAlikes();
  for (int i = 0; i < 600; ++i) {
    if (name == "early return") EarlyReturn(i, argc > 2);
    if (name == "handle") HandlePerCall(argc > 2);
  }
}
