#pragma once

#include <cstdarg>
#include <cstddef>
#include <cstdio>
#include <string_view>

namespace gpuwatch {

// A string in a fixed buffer, since the program's allocator may be the very thing that called us.
template <size_t N>
class Text {
 public:
  [[gnu::format(printf, 2, 3)]] Text& Add(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int wanted = vsnprintf(data_ + size_, N - size_, format, arguments);
    va_end(arguments);
    if (wanted > 0) size_ += wanted;
    if (size_ >= N) {
      size_ = N - 1;
      cut_ = true;
    }
    return *this;
  }
  void Clear() { data_[size_ = 0] = '\0', cut_ = false; }

  [[nodiscard]] const char* c_str() const { return data_; }
  [[nodiscard]] std::string_view view() const { return {data_, size_}; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] bool cut() const { return cut_; }

 private:
  char data_[N] = {};
  size_t size_ = 0;
  bool cut_ = false;
};

// Shorter than PATH_MAX, because hooks may run on a 16 KiB stack.
using Path = Text<1024>;

// string_view::substr can throw, which would need libstdc++ at load time.
constexpr std::string_view From(std::string_view text, size_t start) {
  text.remove_prefix(start < text.size() ? start : text.size());
  return text;
}
constexpr std::string_view UpTo(std::string_view text, size_t end) {
  return {text.data(), end < text.size() ? end : text.size()};
}
constexpr bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
constexpr std::string_view BaseName(std::string_view path) {
  return From(path, path.rfind('/') + 1);
}

}  // namespace gpuwatch
