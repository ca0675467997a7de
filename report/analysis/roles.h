// What a site's memory is, inferred from its stack and from how long its blocks live.
#pragma once

#include <string_view>

#include "report/analysis/steps.h"

namespace gpuwatch {

Role RoleOf(const Site& site, const Steps& steps);
// Sets the role of each site.
void AssignRoles(Memory& memory);
std::string_view NameOf(Role role);

// cuBLAS's workspaces are cut from PyTorch's pool by the first matrix product on each thread, so
// they share that product's site. They are never freed, so the blocks of `later`, which may be the
// same moment, show those of `memory`.
void AssignWorkspaces(const Memory& later, Memory& memory);

}  // namespace gpuwatch
