#include "report/symbols/frame_pool.h"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "interpose/base/text.h"
#include "report/symbols/whose_code.h"

namespace gpuwatch {

void FramePool::AddSources(std::map<std::string, Source>&& sources) {
  for (auto& [file, lines] : sources) {
    Source& known = sources_[file];
    if (!known.empty() || lines.empty()) continue;
    known = std::move(lines);
    // A process that kept no copy may have been read first.
    for (auto& [key, frame] : frames_) {
      if (frame.file == file) frame.source = &known;
    }
  }
}

const Source* FramePool::SourceOf(const std::string& file, capture::Millis started) {
  constexpr off_t kLargest = 1 << 20;
  const auto [entry, is_new] = sources_.try_emplace(file);
  struct stat status;
  // A notebook writes its cells as it goes. Any other file that is newer than the run has been
  // edited since, and its lines may no longer be the ones that ran.
  if (is_new && stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
      status.st_size <= kLargest &&
      (status.st_mtime <= started / 1000 || Contains(file, "/ipykernel_"))) {
    std::ifstream stream(file);
    for (std::string line; std::getline(stream, line);) entry->second.push_back(line);
  }
  return entry->second.empty() ? nullptr : &entry->second;
}

const Frame* FramePool::Keep(Frame frame, const Setting& setting) {
  const auto [entry, is_new] =
      frames_.try_emplace({frame.file, frame.line, frame.function, frame.code});
  if (is_new) {
    const bool module = frame.native && frame.line == 0;
    frame.short_file =
        module ? std::string(BaseName(frame.file)) : ShortFile(frame.file, setting.folder);
    if (const auto cell = cells_.find(frame.file); cell != cells_.end()) {
      frame.file = frame.short_file =
          absl::StrCat(std::string(kCellPrefix), cell->second.number, "]");
      frame.source = &cell->second.source;
      // IPython 7 gives each top-level statement a name of its own.
      if (frame.function.starts_with("<cell line: ")) frame.function = "<module>";
    } else if (frame.line > 0 && (frame.code == Code::kUser || frame.code == Code::kPackage)) {
      frame.source = SourceOf(frame.file, setting.started);
    }
    entry->second = std::move(frame);
  }
  return &entry->second;
}

std::map<std::string, Cell> FramePool::CellsInUse() const {
  std::map<std::string, Cell> used;
  for (const auto& [key, frame] : frames_) {
    if (const auto cell = cells_.find(std::get<0>(key)); cell != cells_.end()) used.insert(*cell);
  }
  return used;
}

const Frame* FramePool::Python(Frame frame, const Setting& setting) {
  if (!frame.file.starts_with('<') && frame.file != "__init__") {
    std::string& path = paths_[{setting.folder, frame.file}];
    if (path.empty())
      path = (std::filesystem::path(setting.folder) / frame.file).lexically_normal();
    frame.file = path;
  }
  frame.code = WhosePython(frame, setting.string_is_user);
  return Keep(std::move(frame), setting);
}

const std::vector<const Frame*>& FramePool::Native(const std::string& module,
                                                   const std::string& build_id, uint64_t address,
                                                   bool interpreter, const Setting& setting) {
  const auto [entry, is_new] = addresses_.try_emplace({module, build_id, address});
  if (!is_new) return entry->second;
  const Code whose = interpreter ? Code::kSystem : WhoseModule(module);
  std::vector<SourcePosition> positions(1);
  if (whose == Code::kUser || setting.library_symbols) {
    positions =
        modules_.try_emplace({module, build_id}, module, build_id).first->second.Resolve(address);
  }
  for (const SourcePosition& position : positions) {
    const bool has_line = position.line > 0 && !position.file.empty();
    Frame frame = {.file = has_line ? position.file : module,
                   .line = has_line ? position.line : 0,
                   .function = position.function.empty() ? absl::StrCat("0x", absl::Hex(address))
                                                         : position.function,
                   .native = true,
                   .module = module};
    frame.code = whose == Code::kUser ? WhoseNative(frame) : whose;
    entry->second.push_back(Keep(std::move(frame), setting));
  }
  return entry->second;
}

const Stack* FramePool::Keep(Stack stack) {
  return &stacks_.try_emplace({stack.frames, stack.thread, stack.inferred}, stack).first->second;
}

}  // namespace gpuwatch
