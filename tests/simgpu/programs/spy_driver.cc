// A libcuda.so.1 that exports only the resolver. It prints each request, and passes it on to the
// driver at SPIED_DRIVER.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" CUresult cuGetProcAddress_v2(const char* name, void** function, int version,
                                        cuuint64_t flags, CUdriverProcAddressQueryResult* status) {
  static const auto real = reinterpret_cast<decltype(&cuGetProcAddress_v2)>(
      dlsym(dlopen(getenv("SPIED_DRIVER"), RTLD_NOW), "cuGetProcAddress_v2"));
  printf("%s@%d/%d\n", name, version, static_cast<int>(flags));
  const CUresult result = real(name, function, version, flags, status);
  if (strcmp(name, "cuGetProcAddress") == 0 && version >= 12000) {
    *function = reinterpret_cast<void*>(&cuGetProcAddress_v2);
  }
  return result;
}
