#pragma once

#include <string_view>

namespace gpuwatch {

// The source line of the instruction `offset` bytes into a code object of Python 3.`minor`.
// PyCode_Addr2Line would do, but takes a lock in some free-threaded releases.
int PythonLine(int minor, std::string_view table, int first_line, int offset);

}  // namespace gpuwatch
