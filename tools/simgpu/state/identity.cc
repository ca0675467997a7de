#include "tools/simgpu/state/identity.h"

#include <cstdio>

namespace gpuwatch::simgpu {

int CardAtPciAddress(const State& state, const char* address) {
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned device = 0;
  if (sscanf(address, "%x:%x:%x", &domain, &bus, &device) != 3) {
    domain = 0;
    if (sscanf(address, "%x:%x", &bus, &device) != 2) return -1;
  }
  const unsigned card = bus - PciBus(0);
  const bool exists = domain == 0 && device == 0 && card < static_cast<unsigned>(state.cards);
  return exists ? static_cast<int>(card) : -1;
}

std::array<uint8_t, 16> Uuid(const Gpu& gpu) {
  std::array<uint8_t, 16> uuid{};
  uint32_t bits = gpu.instance < 0 ? gpu.card : kMaxCards + gpu.instance;
  for (uint8_t& byte : uuid) {
    bits = (bits + 1) * 0x9e3779b1;
    byte = bits >> 24;
  }
  return uuid;
}

std::array<char, 41> UuidText(const Gpu& gpu) {
  std::array<char, 41> text{};
  int length = snprintf(text.data(), text.size(), "%s", gpu.instance < 0 ? "GPU" : "MIG");
  const std::array<uint8_t, 16> uuid = Uuid(gpu);
  for (int i = 0; i < 16; ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    length +=
        snprintf(&text[length], text.size() - length, "%s%02x", starts_group ? "-" : "", uuid[i]);
  }
  return text;
}

}  // namespace gpuwatch::simgpu
