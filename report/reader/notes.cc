#include "report/reader/notes.h"

#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace gpuwatch {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tenant, pid, bytes, owner, name, suspended)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MachineGpu, index, uuid, parent_uuid, name, total, free, tenants)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Held, bytes, rounding, has_context)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reading, time, gpus, held)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SimulationNotes, zero_reads, unsupported)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cell, number, source)

std::map<std::string, Cell> ParseCells(std::istream& stream) { return json::parse(stream); }

std::filesystem::path NotesPath(const std::filesystem::path& capture) {
  return std::filesystem::path(capture).replace_extension(".notes");
}

Notes LoadNotes(const std::filesystem::path& capture) try {
  std::ifstream stream(NotesPath(capture));
  if (!stream) return {};
  const json saved = json::parse(stream);
  Notes notes;
  saved.at("at_context").get_to(notes.at_context);
  if (saved.contains("at_oom")) notes.at_oom = saved["at_oom"].get<Reading>();
  if (saved.contains("at_spill")) notes.at_spill = saved["at_spill"].get<Reading>();
  if (saved.contains("latest")) notes.latest = saved["latest"].get<Reading>();
  saved.at("sources").get_to(notes.sources);
  if (saved.contains("cells")) saved["cells"].get_to(notes.cells);
  notes.step_before_spill = saved.value("step_before_spill", 0);
  notes.command = saved.value("command", "");
  notes.command_status = saved.value("command_status", 0);
  saved.at("cpu_request").get_to(notes.cpu_request);
  saved.at("host_free").get_to(notes.host_free);
  saved.at("simulation").get_to(notes.simulation);
  return notes;
} catch (const json::exception&) {
  return {};
}

void SaveNotes(const std::filesystem::path& capture, const Notes& notes) {
  json saved = {{"at_context", notes.at_context}, {"sources", notes.sources},
                {"command", notes.command},       {"cpu_request", notes.cpu_request},
                {"host_free", notes.host_free},   {"simulation", notes.simulation}};
  if (notes.command_status != 0) saved["command_status"] = notes.command_status;
  if (!notes.cells.empty()) saved["cells"] = notes.cells;
  if (notes.at_oom) saved["at_oom"] = *notes.at_oom;
  if (notes.step_before_spill > 0) saved["step_before_spill"] = notes.step_before_spill;
  if (notes.at_spill) saved["at_spill"] = *notes.at_spill;
  if (notes.latest) saved["latest"] = *notes.latest;
  // A full disk must not cost the report, nor the notes that are already there.
  auto part = NotesPath(capture) += "." + std::to_string(getpid());
  std::ofstream stream(part);
  stream << saved.dump(-1, ' ', false, json::error_handler_t::replace) << std::flush;
  std::error_code error;
  if (stream) std::filesystem::rename(part, NotesPath(capture), error);
  std::filesystem::remove(part, error);
}

}  // namespace gpuwatch
