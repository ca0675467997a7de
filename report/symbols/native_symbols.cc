#include "report/symbols/native_symbols.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <span>

#include "absl/strings/escaping.h"

namespace gpuwatch {
namespace {

template <typename T>
using Malloced = std::unique_ptr<T, decltype([](void* memory) { free(memory); })>;

// Without its parameters, which in template code can run to pages.
std::string Demangle(const char* symbol) {
  const bool mangled = std::string_view(symbol).starts_with("_Z");
  const Malloced<char> plain(mangled ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr)
                                     : nullptr);
  if (!plain) return symbol;
  std::string name = plain.get();
  int depth = 0;
  for (size_t at = name.rfind(')'); at != std::string::npos; --at) {
    depth += (name[at] == ')') - (name[at] == '(');
    if (depth == 0) return name.substr(0, at);
  }
  return name;
}

std::string FileName(Dwarf_Die& unit, const char* file) {
  Dwarf_Attribute attribute;
  const char* folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
  return file ? (std::filesystem::path(folder ? folder : "") / file).lexically_normal() : "";
}

Dwarf_Word Number(Dwarf_Die& die, int name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &number);
  return number;
}

// Collects the inlined calls that hold the address, outermost first. Unlike dwarf_getscopes, this
// also finds a function that is nested in one that doesn't hold it, as a lambda is.
bool FindInlined(Dwarf_Die& parent, Dwarf_Addr address, std::vector<Dwarf_Die>& found) {
  Dwarf_Die die;
  for (int end = dwarf_child(&parent, &die); end == 0; end = dwarf_siblingof(&die, &die)) {
    const bool holds = dwarf_haspc(&die, address) > 0;
    if (holds && dwarf_tag(&die) == DW_TAG_inlined_subroutine) found.push_back(die);
    if (FindInlined(die, address, found) || holds) return true;
  }
  return false;
}

}  // namespace

struct NativeSymbols::Impl {
  struct Symbol {
    uint64_t start;
    uint64_t size;
    const char* name;
  };
  struct Unit {
    uint64_t start;
    uint64_t end;
    Dwarf_Die die;
  };

  // libdw searches these lists in a line for every address, which is slow for PyTorch's.
  void Index() {
    for (int i = 0, count = dwfl_module_getsymtab(module); i < count; ++i) {
      GElf_Sym symbol;
      GElf_Addr address = 0;
      const char* name =
          dwfl_module_getsym_info(module, i, &symbol, &address, nullptr, nullptr, nullptr);
      if (name && symbol.st_size > 0 && GELF_ST_TYPE(symbol.st_info) == STT_FUNC) {
        symbols.push_back({address, symbol.st_size, name});
      }
    }
    std::ranges::stable_sort(symbols, {}, &Symbol::start);
    for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &debug_bias));) {
      Dwarf_Addr base = 0;
      Dwarf_Addr start = 0;
      Dwarf_Addr end = 0;
      for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;) {
        if (start != 0) units.push_back({start, end, *unit});
      }
    }
    std::ranges::stable_sort(units, {}, &Unit::start);
  }

  [[nodiscard]] std::string FunctionAt(uint64_t address) const {
    const auto after = std::ranges::upper_bound(symbols, address, {}, &Symbol::start);
    if (after == symbols.begin() || address - after[-1].start >= after[-1].size) return "";
    return Demangle(after[-1].name);
  }

  [[nodiscard]] std::optional<Dwarf_Die> UnitAt(uint64_t address) const {
    const auto after = std::ranges::upper_bound(units, address, {}, &Unit::start);
    if (after == units.begin() || address >= after[-1].end) return std::nullopt;
    return after[-1].die;
  }

  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session{nullptr, dwfl_end};
  Dwfl_Module* module = nullptr;
  Dwarf_Addr debug_bias = 0;
  std::vector<Symbol> symbols;
  std::vector<Unit> units;
};

NativeSymbols::NativeSymbols(const std::string& path, const std::string& build_id)
    : impl_(std::make_unique<Impl>()) {
  static const Dwfl_Callbacks kCallbacks = {.find_elf = dwfl_build_id_find_elf,
                                            .find_debuginfo = dwfl_standard_find_debuginfo,
                                            .section_address = dwfl_offline_section_address};
  // A report neither waits for a network nor tells one what is running.
  unsetenv("DEBUGINFOD_URLS");
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return;
  impl_->session.reset(dwfl_begin(&kCallbacks));
  Dwfl_Module* module = dwfl_report_elf(impl_->session.get(), "", path.c_str(), -1, 0, true);
  dwfl_report_end(impl_->session.get(), nullptr, nullptr);
  if (!module) return;
  const unsigned char* bits = nullptr;
  GElf_Addr ignored = 0;
  const size_t size = std::max(dwfl_module_build_id(module, &bits, &ignored), 0);
  if (!build_id.empty() &&
      absl::BytesToHexString({reinterpret_cast<const char*>(bits), size}) != build_id) {
    return;
  }
  impl_->module = module;
  impl_->Index();
}

NativeSymbols::~NativeSymbols() = default;

std::vector<SourcePosition> NativeSymbols::Resolve(uint64_t return_address) {
  // The return address may already belong to the next line.
  const uint64_t address = return_address - 1;
  std::vector<SourcePosition> positions(1);
  const Dwarf_Addr debug_address = address - impl_->debug_bias;
  auto unit = impl_->UnitAt(debug_address);
  if (Dwarf_Line* line = unit ? dwarf_getsrc_die(&*unit, debug_address) : nullptr) {
    positions[0].file = FileName(*unit, dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &positions[0].line);
    std::vector<Dwarf_Die> inlined;
    FindInlined(*unit, debug_address, inlined);
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&*unit, &files, nullptr);
    for (auto call = inlined.rbegin(); call != inlined.rend(); ++call) {
      const char* name = dwarf_diename(&*call);
      positions.back().function = name ? name : "";
      const char* file = dwarf_filesrc(files, Number(*call, DW_AT_call_file), nullptr, nullptr);
      positions.push_back(
          {"", FileName(*unit, file), static_cast<int>(Number(*call, DW_AT_call_line))});
    }
  }
  positions.back().function = impl_->FunctionAt(address);
  return positions;
}

}  // namespace gpuwatch
