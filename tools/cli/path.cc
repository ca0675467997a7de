#include <iostream>

#include "tools/cli/installation.h"
#include "tools/cli/setup_commands.h"

namespace gpuwatch {

int PathCommand() {
  std::cout << LibraryPath().string() << "\n";
  return 0;
}

}  // namespace gpuwatch
