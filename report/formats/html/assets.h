// The files of page/, and d3, as the assembler embedded them.
#pragma once

extern "C" {
extern const char kGpuwatchPageHtml[];
extern const char kGpuwatchPageCss[];
extern const char kGpuwatchPageJs[];
extern const char kGpuwatchD3[];
}
