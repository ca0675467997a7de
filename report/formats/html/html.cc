#include "report/formats/html/html.h"

#include "absl/strings/str_replace.h"
#include "report/formats/html/assets.h"
#include "report/formats/html/data.h"

namespace gpuwatch {

void WriteHtml(const Run& run, std::ostream& out) {
  // With no "<" in it, nothing of the user's can end the element that holds the data.
  const std::string data = absl::StrReplaceAll(PageData(run), {{"<", "\\u003c"}});
  out << absl::StrReplaceAll(kGpuwatchPageHtml, {{"/*CSS*/", kGpuwatchPageCss},
                                                 {"/*DATA*/", data},
                                                 {"/*D3*/", kGpuwatchD3},
                                                 {"/*JS*/", kGpuwatchPageJs}});
}

}  // namespace gpuwatch
