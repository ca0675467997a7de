// Makes one allocation of each kind, by the route that the build chooses, and exits holding them.
#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

namespace {

#define STRING(text) #text
#define EXPANDED(text) STRING(text)

#if defined(ROUTE_DLSYM) || defined(ROUTE_RESOLVER)
void* Export(const char* symbol) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol); }
#endif

#if defined(ROUTE_DLSYM)
#define DRIVER(name, version) reinterpret_cast<decltype(&name)>(Export(EXPANDED(name)))
#elif defined(ROUTE_RESOLVER)
// As cudart does: the resolver is asked for itself, and for each ABI at its own version.
void* Resolve(const char* name, int version) {
  void* function = nullptr;
  auto resolver = reinterpret_cast<PFN_cuGetProcAddress_v12000>(Export("cuGetProcAddress_v2"));
  resolver("cuGetProcAddress", &function, 11030, 0, nullptr);
  reinterpret_cast<PFN_cuGetProcAddress_v11030>(function)(name, &function, version, 0);
  return function;
}
#define DRIVER(name, version) reinterpret_cast<decltype(&name)>(Resolve(#name, version))
#else
#define DRIVER(name, version) name
#endif

void Check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  fprintf(stderr, "CUDA error %d\n", result);
  exit(1);
}

[[gnu::always_inline]] inline void Inlined(CUdeviceptr* address) {
  Check(DRIVER(cuMemAlloc, 3020)(address, 777));  // inlined
}

}  // namespace

int main() {
  CUcontext context = nullptr;
  Check(DRIVER(cuInit, 2000)(0));                              // init
  Check(DRIVER(cuCtxCreate, 12050)(&context, nullptr, 0, 0));  // context
  CUdeviceptr address = 0;
  for (int i = 0; i < 3; ++i) {
    Check(DRIVER(cuMemAlloc, 3020)(&address, 3'000'001));  // linear
  }
  Check(DRIVER(cuMemFree, 3020)(address));
  Inlined(&address);
  size_t pitch = 0;
  Check(DRIVER(cuMemAllocPitch, 3020)(&address, &pitch, 1000, 300, 4));            // pitched
  Check(DRIVER(cuMemAllocManaged, 6000)(&address, 50'000, CU_MEM_ATTACH_GLOBAL));  // managed
  void* host = nullptr;
  Check(DRIVER(cuMemAllocHost, 3020)(&host, 6000));  // host
  Check(DRIVER(cuMemHostAlloc, 2020)(&host, 7000, 0));
  Check(DRIVER(cuMemFreeHost, 2000)(host));
  Check(DRIVER(cuMemHostRegister, 6050)(aligned_alloc(4096, 8192), 8192, 0));  // registered
  CUmemGenericAllocationHandle handle = 0;
  CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED};
  where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  Check(DRIVER(cuMemCreate, 10020)(&handle, 4 << 20, &where, 0));  // physical
  printf("%zu\n", pitch);
}
