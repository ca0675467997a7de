#include "tools/cli/python_commands.h"

#include "tools/cli/setup_commands.h"

namespace gpuwatch {

PassedOn PassedOnCommand(std::string_view name) {
  return name == "cell"      ? CellCommand
         : name == "holders" ? HoldersCommand
         : name == "span"    ? SpanCommand
         : name == "kernel"  ? KernelCommand
                             : nullptr;
}

}  // namespace gpuwatch
