// A plugin whose lookups depend on who is asking: it has its own dependency and its own RUNPATH.
#include <dlfcn.h>

#include <cstdio>
#include <stdexcept>

namespace {

// Not a tail call, so that the plugin is dlsym's caller.
void Find(void* handle, const char* name) {
  printf("%s %d", name, dlsym(handle, name) != nullptr);
  printf(" %d\n", dlerror() != nullptr);
}

}  // namespace

extern "C" void Probe() {
  // Ask is the dependency's. The search for the next Probe must not find this one.
  for (const char* name : {"Ask", "Probe", "cudaMalloc", "cudnnCreate", "malloc"}) {
    Find(RTLD_DEFAULT, name);
    Find(RTLD_NEXT, name);
  }
  printf("RUNPATH %d\n", dlopen("retrying_pool.so", RTLD_NOW) != nullptr);
}

extern "C" void Throw() { throw std::runtime_error("thrown"); }

extern "C" void Call(int (*function)(size_t), int* failures) { *failures += function(4096) != 0; }
