#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "report/reader/capture_file.h"
#include "report/symbols/frame_pool.h"

namespace gpuwatch {

// Turns one capture's origins into stacks.
class StackReader {
 public:
  StackReader(CaptureFile& file, FramePool& pool, bool library_symbols);

  const Stack* Read(const capture::Origin& origin);
  capture::Gradients GradientsAt(const capture::Origin& origin);
  // For a line that is on no stack.
  const Frame* PythonFrame(Frame frame);

 private:
  const capture::Node& NodeOf(capture::StackId id);
  void AppendPython(capture::StackId id, Stack& stack);
  void AppendNative(capture::StackId id, Stack& stack);

  CaptureFile& file_;
  FramePool& pool_;
  FramePool::Setting setting_;
  std::vector<capture::Node> nodes_;
  std::vector<const Frame*> python_frames_;  // by node
  std::map<std::tuple<uint32_t, uint32_t, uint32_t, capture::Thread, bool>, const Stack*> stacks_;
};

}  // namespace gpuwatch
