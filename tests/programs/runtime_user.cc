// A plugin that was linked against one release of the runtime.
#include <cstddef>

extern "C" int cudaMalloc(void** address, size_t size);

extern "C" void Ask(int* release) { *release = cudaMalloc(nullptr, 0); }
