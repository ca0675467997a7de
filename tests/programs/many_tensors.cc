// Tells of tensors as PyTorch's allocator does, far more of them than a test could make for real.
// Arguments: how many, and how many binary choices tell their stacks apart.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <initializer_list>

namespace {

struct Device {
  int8_t type;
  int8_t index;
};
void (*report)(void*, int64_t, size_t, size_t, Device) = nullptr;

[[gnu::noinline]] void Allocate(uint64_t number, int bit) {
  if (bit == 0) {
    report(reinterpret_cast<void*>((number + 1) << 9), 512, 0, 0, {1, 0});
  } else if (bit <= 64 && (number >> (bit - 1) & 1)) {  // NOLINT(bugprone-branch-clone)
    Allocate(number, bit - 1);
  } else {
    Allocate(number, bit - 1);
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  CUcontext context = nullptr;
  cuInit(0);
  cuCtxCreate(&context, nullptr, 0, 0);
  report = reinterpret_cast<decltype(report)>(
      dlsym(RTLD_DEFAULT, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"));
  const uint64_t count = strtoull(argv[1], nullptr, 10);
  for (uint64_t number = 0; number < count; ++number) Allocate(number, atoi(argv[2]));
  for (const uint64_t number : {uint64_t{1}, count}) {
    report(reinterpret_cast<void*>(number << 9), -512, 0, 0, {1, 0});
  }
}
