// Built by its test, against the PyTorch that is installed.
#include <ATen/ops/empty.h>

int main() {
  const at::Tensor kept = at::empty({1 << 20}, at::kCUDA);  // kept
  at::empty({int64_t{1} << 38}, at::kCUDA);                 // blamed
}
