// The layer of `run --simulate` and `simulate`, which is kept for the user to look at.
#pragma once

#include <optional>

#include "tools/layer/layer.h"

namespace gpuwatch::layer {

// Makes one, with a keeper beside it. The keeper calls Settle if this process ends without doing
// so. Once the run's last process has gone, it leaves only the files that the run wrote.
// `write` and `captures` are as the user typed them. Gives nothing within another layer.
std::optional<Overlay> StartKeptLayer(const std::vector<std::string>& write,
                                      const std::string& captures);

// Keeps the downloads, and tells the user what the run wrote and where it is. It acts only once.
void Settle(const Overlay& layer);

}  // namespace gpuwatch::layer
