#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "interpose/capture/layout.h"
#include "interpose/capture/store.h"

namespace gpuwatch::capture {

// Writes one Table. Its owner does the locking.
template <typename T>
class TableWriter {
 public:
  TableWriter(Store& store, Table<T>& table) : store_(store), table_(table) {}

  [[nodiscard]] uint64_t size() const { return table_.count; }

  T& operator[](uint64_t index) const {
    const int chunk = Table<T>::ChunkOf(index);
    return chunks_[chunk][index - Table<T>::Start(chunk)];
  }

  // False after a fault.
  [[nodiscard]] bool Append(const T& entry) {
    const uint64_t index = size();
    if (!Reserve(Table<T>::ChunkOf(index))) return false;
    (*this)[index] = entry;
    Publish(table_.count, index + 1);
    return true;
  }

  [[nodiscard]] bool CopyFrom(const TableWriter& source) {
    table_.count = 0;
    for (int chunk = 0; Table<T>::Start(chunk) < source.size(); ++chunk) {
      if (!Reserve(chunk)) return false;
      const uint64_t count =
          std::min(Table<T>::Length(chunk), source.size() - Table<T>::Start(chunk));
      memcpy(chunks_[chunk], source.chunks_[chunk], count * sizeof(T));
    }
    Publish(table_.count, source.size());
    return true;
  }

 private:
  bool Reserve(int chunk) {
    if (!chunks_[chunk]) {
      const size_t size = Table<T>::Length(chunk) * sizeof(T);
      chunks_[chunk] = static_cast<T*>(store_.Allocate(size, table_.chunks[chunk]));
    }
    return chunks_[chunk] != nullptr;
  }

  Store& store_;
  Table<T>& table_;
  T* chunks_[Table<T>::kChunks] = {};
};

}  // namespace gpuwatch::capture
