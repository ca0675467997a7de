// This library shares the C++ runtime that PyTorch has loaded, which may be as old as GCC 8's.
// Newer headers call a function that it lacks.
#include <memory>
#include <new>

// NOLINTNEXTLINE(cert-dcl58-cpp, bugprone-reserved-identifier)
void std::__throw_bad_array_new_length() { throw std::bad_array_new_length(); }
