#include <unistd.h>

#include <cerrno>

#include "tools/cli/setup_commands.h"

namespace gpuwatch {
namespace {

constexpr char kStart[] = R"(
import importlib.util, sys
sys.path[:] = filter(None, sys.path)
spec = importlib.util.find_spec("gpuwatch")
if not (spec and spec.origin):
    sys.exit(f"gpuwatch: a kernel needs the Python package, which {sys.executable} lacks; "
             "install the libgpuwatch wheel there")
from gpuwatch.kernel import main
main(sys.argv[1:])
)";

}  // namespace

int KernelCommand(const Command& arguments) {
  // An environment's own Python is beside its commands. After `pip install --user` there is none.
  const auto beside = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "python3";
  const std::string python = exists(beside) ? beside.string() : "python3";
  std::vector<const char*> words = {python.c_str(), "-c", kStart};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  words.push_back(nullptr);
  execvp(words[0], const_cast<char* const*>(words.data()));
  throw std::system_error(errno, std::generic_category(), "can't run " + python);
}

}  // namespace gpuwatch
