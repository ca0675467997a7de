// The user's private folder, which has a folder for each recent run.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace gpuwatch {

// A folder within it that is no run, made if need be.
std::filesystem::path SideFolder(const std::string& name);

// Throws std::runtime_error if it can't be had, or isn't private.
std::filesystem::path DefaultFolder();

// The folder of the run whose newest capture started last.
std::optional<std::filesystem::path> LatestRun();

// Deletes all but the latest runs. One that may still be going is kept.
void PruneRuns();

}  // namespace gpuwatch
