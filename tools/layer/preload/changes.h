// The changes that a program can make to the tree, made to the layer. They need a SharedState(),
// and give their results as libc does.
#pragma once

#include <optional>

#include "tools/layer/preload/copies.h"

namespace gpuwatch::layer {

// Clears the way for something new at `node.own`.
bool MakeRoom(const Node& node);

// Makes something new. `call` is given its path.
template <typename Call>
auto Making(int folder, const char* path, Call call) {
  using Result = decltype(call(path));
  if (SharedState() == nullptr) return call(path);
  const Lock lock;
  Node node;
  if (const int error = Resolve(folder, path, kToChange, node)) return Fail<Result>(error);
  if (node.exists) return Fail<Result>(EEXIST);
  if (node.writes_through) return call(node.real.c_str());
  return MakeRoom(node) ? call(node.own.c_str()) : Fail<Result>(errno);
}

// Gives the path at which a file's mode, times or owner may be changed, or null. With an empty
// `path`, the file is `folder` itself.
const char* PrepareToAlter(int folder, const char* path, int how, Node& node);

template <typename Call>
int Altering(int folder, const char* path, int how, Call call) {
  const Lock lock;
  Node node;
  const char* own = PrepareToAlter(folder, path, how, node);
  return own == nullptr ? -1 : static_cast<int>(call(own));
}

// Gives the path to open, or null. It may turn `flags` into those of a withheld file.
const char* PrepareToOpen(int folder, const char* path, bool may_withhold, int& flags, Node& node);

// `call` is given a path and flags.
template <typename Call>
auto Opening(int folder, const char* path, int flags, bool may_withhold, Call call) {
  using Result = decltype(call(path, flags));
  const bool reads = (flags & O_PATH) != 0 || (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == 0;
  Node node;
  if (FindMachineFile(path, node.real)) return call(node.real.c_str(), flags);
  if (SharedState() == nullptr) return call(path, flags);
  const int before = errno;
  std::optional<Lock> lock;
  if (!reads) lock.emplace();
  const char* own = PrepareToOpen(folder, path, may_withhold, flags, node);
  if (own == nullptr)
    return reads && errno == ENAMETOOLONG ? call(path, flags) : Fail<Result>(errno);
  // To open a pipe may take for ever.
  if (node.exists || node.writes_through) lock.reset();
  errno = before;
  return call(own, flags);
}

// Call with what was opened at `own`. A new file that --write names becomes the real one.
void WriteThroughIfNamed(const char* own, int file);

int MakeFolder(int folder, const char* path, mode_t mode);
int MakeSymbolicLink(const char* target, int folder, const char* path);
int Link(int from_folder, const char* from, int folder, const char* path, int flags);
int Remove(int folder, const char* path, int flags);
int Rename(int from_folder, const char* from, int folder, const char* path, unsigned flags);
int ChangeMode(int folder, const char* path, mode_t mode, int flags);

}  // namespace gpuwatch::layer
