// The commands that help to install and set up. They return and throw as those in commands.h do.
#pragma once

#include <string>

#include "tools/cli/commands.h"

namespace gpuwatch {

int PathCommand();
// An empty `python` means the one on the PATH.
int DoctorCommand(const std::string& python);
// Becomes the Python package's command, since Jupyter's own library knows where kernels go.
int KernelCommand(const Command& arguments);

}  // namespace gpuwatch
