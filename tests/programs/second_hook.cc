// Another interposer, as cluster software preloads: it hooks dlsym and one driver call.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

namespace {

void* RealDlsym(void* handle, const char* name) {
  return reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"))(handle,
                                                                                       name);
}

}  // namespace

extern "C" CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  puts("second hook");
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<decltype(&cuMemAlloc)>(RealDlsym(driver, "cuMemAlloc_v2"))(address, size);
}

extern "C" void* dlsym(void* handle, const char* name) noexcept {
  if (strcmp(name, "cuMemAlloc_v2") == 0) return reinterpret_cast<void*>(&cuMemAlloc);
  return RealDlsym(handle, name);
}
