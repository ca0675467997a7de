#pragma once

namespace gpuwatch {

bool IsDriverHook(const char* symbol);

// A wrapper that forwards to `real`, the driver's definition of an exported symbol. `real` itself
// if that symbol isn't hooked.
void* WrapExport(const char* symbol, void* real);

}  // namespace gpuwatch
