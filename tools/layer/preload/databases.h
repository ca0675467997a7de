// An SQLite database is up to four files, which a real job may be writing. Copies of them that were
// made at different moments would be a corrupt database.
#pragma once

#include "tools/layer/preload/view.h"

namespace gpuwatch::layer {

bool IsDatabase(const Name& real);
// Whether a process that only reads it needs a copy too, and that won't take long.
bool IsWorthCopyingToRead(const Node& database);
// Copies it to `work`, and the files that go with it to their places. It needs the Lock.
bool CopyDatabase(const Node& database, const Name& work);

}  // namespace gpuwatch::layer
