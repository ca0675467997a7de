// Stands for one release of the runtime, whose cudaMalloc answers with the release's number.
#include <cstddef>

#ifndef RELEASE
#define RELEASE 0
#endif

extern "C" int cudaMalloc(void** /*address*/, size_t /*size*/) { return RELEASE; }
