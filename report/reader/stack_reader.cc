#include "report/reader/stack_reader.h"

#include "report/symbols/whose_code.h"

namespace gpuwatch {

StackReader::StackReader(CaptureFile& file, FramePool& pool, bool library_symbols)
    : file_(file), pool_(pool), nodes_(file.Read(file.header().nodes)) {
  const capture::Header& header = file.header();
  setting_.folder = file.Text(header.folder);
  setting_.started = header.launched;
  setting_.library_symbols = library_symbols || header.python_version == 0;
  setting_.string_is_user = std::ranges::any_of(nodes_, [&](const capture::Node& node) {
    return node.parent == 0 && !(node.flags & capture::kNative) &&
           file.Text(node.file) == "<string>";
  });
}

const capture::Node& StackReader::NodeOf(capture::StackId id) {
  if (id >= nodes_.size()) {
    file_.RereadHeader();
    nodes_ = file_.Read(file_.header().nodes);
  }
  file_.Require(id < nodes_.size() && nodes_[id].parent < id);
  return nodes_[id];
}

void StackReader::AppendPython(capture::StackId id, Stack& stack) {
  for (int depth = 0; id != 0 && depth < capture::kMaxFrames; id = NodeOf(id).parent, ++depth) {
    const capture::Node node = NodeOf(id);
    python_frames_.resize(nodes_.size());
    if (!python_frames_[id]) {
      python_frames_[id] = pool_.Python({.file = file_.Text(node.file),
                                         .line = std::max(node.line, 0),
                                         .function = file_.Text(node.function),
                                         .qualified_name = file_.Text(node.qualified_name)},
                                        setting_);
    }
    stack.frames.push_back(python_frames_[id]);
  }
}

void StackReader::AppendNative(capture::StackId id, Stack& stack) {
  for (int depth = 0; id != 0 && depth < capture::kMaxFrames; id = NodeOf(id).parent, ++depth) {
    const capture::Node node = NodeOf(id);
    const bool interpreter = node.flags & capture::kInterpreter;
    const auto& frames = pool_.Native(file_.Text(node.file), file_.Text(node.function),
                                      node.address, interpreter, setting_);
    stack.frames.insert(stack.frames.end(), frames.begin(), frames.end());
  }
}

// Autograd turns gradients off inside a compiled forward pass, though it records the whole of it.
capture::Gradients StackReader::GradientsAt(const capture::Origin& origin) {
  return Read(origin)->Has(Tag::kCompiledWithGraph) ? capture::Gradients::kOn : origin.gradients;
}

const Frame* StackReader::PythonFrame(Frame frame) {
  return pool_.Python(std::move(frame), setting_);
}

const Stack* StackReader::Read(const capture::Origin& origin) {
  const Stack*& known =
      stacks_[{origin.python, origin.native, origin.caller, origin.thread, origin.inferred}];
  if (known) return known;
  file_.Require(origin.thread <= capture::Thread::kLast);
  Stack stack = {.thread = origin.thread, .inferred = origin.inferred != 0};
  AppendNative(origin.native, stack);
  AppendPython(origin.python, stack);
  const size_t own_frames = stack.frames.size();
  ChooseFrames(stack, own_frames);
  // Where a thread was started matters only if it runs none of the user's code itself.
  const bool started = origin.thread == capture::Thread::kStarted;
  if (started && stack.user && stack.user->code == Code::kUser) {
    stack.thread = capture::Thread::kOwn;
  } else if (origin.caller != 0) {
    stack = {
        .frames = stack.frames, .thread = origin.thread, .inferred = started || origin.inferred};
    AppendPython(origin.caller, stack);
    ChooseFrames(stack, own_frames);
    if (started && !stack.inferred) stack.thread = capture::Thread::kOwn;
  }
  return known = pool_.Keep(std::move(stack));
}

}  // namespace gpuwatch
