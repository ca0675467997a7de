#include "report/devices/cpu_request.h"

#include <gtest/gtest.h>

#include "absl/strings/str_split.h"

namespace gpuwatch {
namespace {

bool Asks(const std::string& line) {
  return !CpuOption(absl::StrSplit("python t.py " + line, ' ')).empty();
}

int LiteralLine(const std::string& text) {
  const auto literal = FindCpuLiteral(absl::StrSplit(text, '\n'));
  return literal ? literal->line : 0;
}

TEST(CpuOption, UsualSpellings) {
  for (const char* line :
       {"--no_cuda", "--no-cuda", "--nocuda", "-no_cuda", "--use_cpu", "--use-cpu True", "--cpu",
        "--cpu data.txt", "--no_cuda --lr 1", "--no_cuda=1", "--use_cpu=yes", "--device cpu",
        "--device=CPU", "--device cuda --device cpu"}) {
    EXPECT_TRUE(Asks(line)) << line;
  }
}

TEST(CpuOption, LookAlikes) {
  for (const char* line :
       {"", "cpu", "--no_cuda False", "--no_cuda=0", "--use_cpu no", "--cpu 8", "--cpus 1",
        "--cpu_offload", "--device cuda", "--device cpu --device cuda:1", "--offload cpu",
        "--use_cpu --no_use_cpu", "--cpu=avx2"}) {
    EXPECT_FALSE(Asks(line)) << line;
  }
}

TEST(CpuOption, HoldsNothingElseOfTheCommandLine) {
  EXPECT_EQ(CpuOption({"python", "--cpu", "secret"}), "--cpu");
}

TEST(CpuLiteral, Found) {
  EXPECT_EQ(LiteralLine("a = Args(\n  'x',  # (\n  no_cuda = True,\n)"), 3);
  EXPECT_EQ(LiteralLine("def main():\n    Args(use_cpu=True)"), 2);
  EXPECT_EQ(LiteralLine("if __name__ == '__main__':\r\n\tArgs(use_cpu=True)\r"), 2);
  EXPECT_EQ(LiteralLine("if a:\n    pass\nArgs(lr=1 if a else 2, use_cpu=True)"), 3);
  EXPECT_EQ(LiteralLine("'''it's\nlong'''\nargs.no_cuda = True"), 3);
}

TEST(CpuLiteral, NotFound) {
  for (const char* text :
       {"# use_cpu=True", "x = 'use_cpu=True'", "\"\"\"\nuse_cpu=True\n\"\"\"",
        "x = \"\\\" use_cpu=True\"", "Args(use_cpu=False)", "assert use_cpu==True",
        "Args(reuse_cpu=True)", "if a:\n    for b in c:\n        Args(use_cpu=True)",
        "if a: Args(use_cpu=True)", "if a:\n    pass\nelse:\n    Args(no_cuda=True)",
        "try:\n  f()\nexcept E:\n  Args(use_cpu=True)", "Args(use_cpu=True if a else False)",
        "x = Args(use_cpu=True, b=1) if a else Args()",
        "x = Args() if a else Args(b=1, use_cpu=True)", "def f(use_cpu=True): pass"}) {
    EXPECT_EQ(LiteralLine(text), 0) << text;
  }
}

}  // namespace
}  // namespace gpuwatch
