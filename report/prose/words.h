// How sizes, places and GPUs are written, wherever they appear.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/model/process.h"

namespace gpuwatch {

// "477 MiB", "5.1 GiB".
std::string Size(Bytes bytes);
// "1 tensor", "1,200 tensors". Give `plural` where it isn't made with an s.
std::string Count(int64_t count, std::string_view noun, std::string_view plural = {});
std::string Percent(Bytes part, Bytes whole);
// "a, b and c".
std::string List(const std::vector<std::string>& items);
// "0, 2-5".
std::string Ranges(std::vector<int> numbers);

// "float32 [512, 576]".
std::string Describe(const Shape& shape);

// "train.py:27".
std::string Place(const Frame& frame);
// The user's line, or the best that stands for it.
std::string Place(const Stack& stack);
// Without its indent. Empty if the source isn't to be had.
std::string SourceLine(const Frame& frame);
// The same, cut to fit a terminal.
std::string Excerpt(const Frame& frame);

// "GPU 0 (nvidia-smi 2)".
std::string Name(const Gpu& gpu);
// "GPU 0", if nvidia-smi has the same number for it.
std::string ShortName(const Gpu& gpu);
// "GPU 0 (nvidia-smi 2, Tesla T4)".
std::string FullName(const Gpu& gpu);
// "rank 3" or "process 1234".
std::string Name(const Process& process);
// "NAME=value" or "NAME unset".
std::string Assignment(std::string_view name, const std::optional<std::string>& value);
// As one word for a shell.
std::string ShellWord(std::string_view text);

}  // namespace gpuwatch
