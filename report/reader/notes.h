#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "report/model/machine.h"
#include "report/model/stack.h"

namespace gpuwatch {

// What the reporter learnt while the process lived, kept beside its capture: by the time of a
// later report, the memory and the process are gone.
struct Notes {
  std::map<std::string, Reading> at_context;  // by UUID
  std::optional<Reading> at_oom;
  std::optional<Reading> at_spill;
  capture::Millis step_before_spill = 0;  // how long one took, or 0
  std::optional<Reading> latest;
  std::map<std::string, Source> sources;  // the user's files, which a fix is about to change
  std::map<std::string, Cell> cells;      // by file name
  std::string command;                    // its CommandMark
  int command_status = 0;
  std::string cpu_request;
  Bytes host_free = 0;
  SimulationNotes simulation;
};

std::filesystem::path NotesPath(const std::filesystem::path& capture);
// A capture opens without its notes, so ones that are missing or damaged are empty.
Notes LoadNotes(const std::filesystem::path& capture);
void SaveNotes(const std::filesystem::path& capture, const Notes& notes);

// Cells as the notes keep them: {"FILE": {"number": 7, "source": ["LINE"]}}. Throws if they aren't.
std::map<std::string, Cell> ParseCells(std::istream& stream);

}  // namespace gpuwatch
