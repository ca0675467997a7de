#include "report/model/card_models.h"

#include <cctype>

namespace gpuwatch {
namespace {

constexpr CardModel kCards[] = {
    {"rtx4060", "RTX 4060", 8188, 7782, 109, 89, 24},
    {"rtx3080", "RTX 3080", 10240, 10015, 217, 86, 68},
    {"rtx2080ti", "RTX 2080 Ti", 11264, 10998, 136, 75, 68},
    {"rtx5070", "RTX 5070", 12227, 11776, 242, 120, 48},
    {"rtx4070", "RTX 4070", 12282, 11873, 255, 89, 46},
    {"rtx3060", "RTX 3060", 12288, 11906, 256, 86, 28},
    {"t4", "T4", 15360, 14910, 136, 75, 40},
    {"rtx5080", "RTX 5080", 16303, 15880, 242, 120, 84},
    {"rtx4080", "RTX 4080", 16376, 15944, 306, 89, 76},
    {"v100", "V100 16GB", 16384, 16148, 383, 70, 80},
    {"p100", "P100 16GB", 16384, 16271, 317, 60, 56},
    {"a10g", "A10G", 23028, 22518, 224, 86, 80},
    {"l4", "L4", 23034, 22565, 255, 89, 58},
    {"rtx4090", "RTX 4090", 24564, 24084, 495, 89, 128},
    {"rtx3090", "RTX 3090", 24576, 24126, 256, 86, 82},
    {"rtx5090", "RTX 5090", 32607, 32122, 530, 120, 170},
    {"a100-40", "A100 40GB", 40960, 40448, 500, 80, 108},
    {"a40", "A40", 46068, 45404, 326, 86, 84},
    {"l40s", "L40S", 46068, 45455, 419, 89, 142},
    {"a6000", "RTX A6000", 49140, 48676, 326, 86, 84},
    {"h100", "H100 80GB", 81559, 81079, 610, 90, 132},
    {"a100-80", "A100 80GB", 81920, 81152, 410, 80, 108},
    {"rtxpro6000", "RTX PRO 6000", 97887, 97247, 623, 120, 188},
    {"h200", "H200", 143771, 143166, 610, 90, 132},
    {"b200", "B200", 183359, 182630, 648, 100, 148},
};

// Leaves what tells one card from another: "NVIDIA A100-SXM4-80GB" gives "a10080".
std::string Essence(std::string_view name) {
  std::string essence;
  for (const unsigned char letter : name) {
    if (letter != ' ' && letter != '-' && letter != '_') {
      essence += static_cast<char>(std::tolower(letter));
    }
  }
  for (const std::string_view word :
       {"simulated", "nvidia", "geforce", "tesla", "rtx", "sxm2", "sxm4", "sxm", "pcie", "hbm3",
        "gib", "gb", "blackwell", "workstation", "server", "edition"}) {
    if (const size_t at = essence.find(word); at != std::string::npos) {
      essence.erase(at, word.size());
    }
  }
  if (essence.ends_with("0g") && essence != "a10g") essence.pop_back();
  return essence;
}

}  // namespace

std::span<const CardModel> CardModels() { return kCards; }

std::string CardNames() {
  std::string names;
  for (const CardModel& card : kCards) {
    names.append(names.empty() ? "" : &card == std::end(kCards) - 1 ? " and " : ", ");
    names.append(card.name);
  }
  return names;
}

const CardModel* FindCard(std::string_view name) {
  const std::string essence = Essence(name);
  for (const CardModel& card : kCards) {
    if (essence == Essence(card.name) || essence == Essence(card.title)) return &card;
  }
  return nullptr;
}

}  // namespace gpuwatch
