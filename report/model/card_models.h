// Real cards that a SPEC can name. docs/cards.md gives each figure's source.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace gpuwatch {

struct CardModel {
  std::string_view name;   // as a SPEC has it
  std::string_view title;  // as a person writes it
  int total_mib;           // nvidia-smi's total
  int usable_mib;          // CUDA's total, which leaves out what the driver keeps
  int context_mib;         // a context with PyTorch's kernels, and without libraries' handles
  int capability;          // 86 for compute capability 8.6
  int multiprocessors;
};

// Smallest first.
std::span<const CardModel> CardModels();

// "rtx4060, rtx3080, ... and b200".
std::string CardNames();

// Takes a name as people and nvidia-smi write it: "RTX 4090", "4090", "Tesla T4", "A100 80GB".
// Null if no one card has it.
const CardModel* FindCard(std::string_view name);

}  // namespace gpuwatch
