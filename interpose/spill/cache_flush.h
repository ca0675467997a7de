// Has PyTorch give its idle cache back, as torch.cuda.empty_cache() does.
#pragma once

namespace gpuwatch::spill {

// Python's main thread does it between two instructions, where PyTorch holds no lock. False if the
// process has no Python to ask.
bool RequestCacheFlush();
bool IsCacheFlushed();

}  // namespace gpuwatch::spill
