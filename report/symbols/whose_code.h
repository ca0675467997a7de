// Tells the user's code from everyone else's.
#pragma once

#include <string>
#include <string_view>

#include "report/model/stack.h"

namespace gpuwatch {

// `string_is_user` is true for `python -c`, whose code has the same name as generated code.
Code WhosePython(const Frame& frame, bool string_is_user);
Code WhoseModule(std::string_view path);
// For a frame in one of the user's own modules, which can hold headers' code and a static runtime.
Code WhoseNative(const Frame& frame);

// Relative to the working folder or to site-packages.
std::string ShortFile(const std::string& file, const std::string& folder);

// Sets `user` and `library`. The first `own_frames` are the calling thread's.
void ChooseFrames(Stack& stack, size_t own_frames);

}  // namespace gpuwatch
