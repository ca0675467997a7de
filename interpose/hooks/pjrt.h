// The parts of PJRT that we use. It is the C interface between JAX and its plugin for CUDA: a table
// of functions, each of which takes one structure. A later version adds only to the ends of those.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gpuwatch::pjrt {

struct Buffer;
struct Device;
struct Error;
struct Event;
struct Executable;
struct LoadedExecutable;
struct Memory;

struct Header {
  size_t size = 0;  // of the whole structure, as its maker knew it
  void* extensions = nullptr;
};

struct Table {
  Header header;
  Header version;
  int major;
  int minor;
  void* functions[1024];  // of which `header.size` says how many there are
};

// The plugin's own table.
inline constinit const Table* plugin = nullptr;

// Each structure has the place of its function in the table. Fields that follow a blank line or the
// word "gives" are the function's answer.
template <int kPlace>
struct Function : Header {
  static constexpr int kIndex = kPlace;
};

// clang-format off
struct DestroyError : Function<0> { Error* error; };
struct ErrorMessage : Function<1> { Error* error; /* gives */ const char* text; size_t length; };
struct DestroyEvent : Function<5> { Event* event; };
struct EventIsReady : Function<6> { Event* event; /* gives */ bool ready; };
struct EventError : Function<7> { Event* event; };
struct CreateClient : Function<10> {};
struct HardwareId : Function<31> { Device* device; /* gives */ int ordinal; };
struct MemoryKind : Function<36> { Memory* memory; /* gives */ const char* text; size_t length; };
struct MemoryDevices : Function<39> { Memory* memory; /* gives */ Device** devices; size_t count; };
struct DestroyExecutable : Function<40> { Executable* executable; };
struct ExecutableName : Function<41> { Executable* executable; /* gives */ const char* text; size_t length; };
struct ResultCount : Function<44> { Executable* executable; /* gives */ size_t count; };
struct DestroyLoaded : Function<50> { LoadedExecutable* loaded; };
struct ExecutableOf : Function<51> { LoadedExecutable* loaded; /* gives */ Executable* executable; };
struct DevicesOf : Function<52> { LoadedExecutable* loaded; /* gives */ Device** devices; size_t count; };
struct DestroyBuffer : Function<58> { Buffer* buffer; };
struct BufferType : Function<59> { Buffer* buffer; /* gives */ int type; };
struct BufferShape : Function<60> { Buffer* buffer; /* gives */ const int64_t* sizes; size_t rank; };
struct BufferBytes : Function<64> { Buffer* buffer; /* gives */ size_t bytes; };
struct BufferMemory : Function<66> { Buffer* buffer; /* gives */ Memory* memory; };
struct DeleteBuffer : Function<67> { Buffer* buffer; };
struct IsDeleted : Function<68> { Buffer* buffer; /* gives */ bool deleted; };
struct CopyToDevice : Function<69> { Buffer* buffer; Device* device; /* gives */ Buffer* made; };
struct ToHost : Function<70> { Buffer* buffer; };
struct ReadyEvent : Function<72> { Buffer* buffer; /* gives */ Event* event; };
struct BufferAddress : Function<73> { Buffer* buffer; /* gives */ uintptr_t address; };
struct ResultTypes : Function<90> { Executable* executable; /* gives */ const int* types; size_t count; };
struct CopyToMemory : Function<92> { Buffer* buffer; Memory* memory; /* gives */ Buffer* made; };
// clang-format on

struct Compile : Function<20> {
  void* client;
};

struct AddressableDevices : Function<16> {
  void* client;

  Device** devices;
  size_t count;
};

struct FromHost : Function<22> {
  void* client;
  const void* data;
  int type;
  const int64_t* sizes;
  size_t rank;
  const int64_t* strides;
  size_t stride_count;
  int semantics;
  Device* device;  // counts only without `memory`
  Memory* memory;
  void* layout;

  Event* copied;
  Buffer* made;
};

struct PoolStatistics : Function<34> {
  struct Figure {
    int64_t value;
    bool known;
  };
  Device* device;

  int64_t in_use;
  Figure peak;
  Figure allocations;
  Figure largest;
  Figure limit;
};

// With no `code`, the function gives only the length.
struct Program : Header {
  char* code;
  size_t length;
  const char* format;
  size_t format_length;
};
struct OptimizedProgram : Function<48> {
  Executable* executable;
  Program* program;
};

struct Execute : Function<55> {
  LoadedExecutable* loaded;
  void* options;
  Buffer* const* const* arguments;  // by device
  size_t device_count;
  size_t argument_count;
  Buffer** const* results;  // by device
  Event** finished;         // by device, or null
  Device* only_device;      // or null, for those that it was compiled for
};

struct ResultShapes : Function<91> {
  Executable* executable;

  size_t count;
  const int64_t* sizes;  // of one result after another
  const size_t* ranks;
};

struct CompiledSizes : Function<96> {
  Executable* executable;

  int64_t code;
  int64_t arguments;
  int64_t results;
  int64_t donated;  // the part of `results` that takes the place of arguments
  int64_t temporaries;
};

// Calls the plugin. The caller owns the error.
template <typename Arguments>
Error* Forward(Arguments* arguments) {
  return reinterpret_cast<Error* (*)(Arguments*)>(plugin->functions[Arguments::kIndex])(arguments);
}

// The plugin refuses a structure that lacks a field of its own version's.
template <typename Arguments>
struct WithRoom {
  explicit WithRoom(Arguments given) : arguments(given) { arguments.size = sizeof(*this); }
  Arguments arguments;
  char later_fields[256] = {};
};

// For the functions that give no error.
template <typename Arguments>
Arguments Tell(Arguments arguments) {
  WithRoom roomy(arguments);
  reinterpret_cast<void (*)(Arguments*)>(plugin->functions[Arguments::kIndex])(&roomy.arguments);
  return roomy.arguments;
}

// Empty if the plugin has no answer.
template <typename Arguments, typename... Fields>
std::optional<Arguments> Ask(Fields... fields) {
  WithRoom roomy(Arguments{{}, fields...});
  Error* error = Forward(&roomy.arguments);
  if (!error) return roomy.arguments;
  Tell(DestroyError{{}, error});
  return std::nullopt;
}

struct Type {
  std::string_view name;
  int bytes;
};
constexpr Type TypeOf(int number) {
  constexpr Type kTypes[] = {{"", 1},
                             {"bool", 1},
                             {"int8", 1},
                             {"int16", 2},
                             {"int32", 4},
                             {"int64", 8},
                             {"uint8", 1},
                             {"uint16", 2},
                             {"uint32", 4},
                             {"uint64", 8},
                             {"float16", 2},
                             {"float32", 4},
                             {"float64", 8},
                             {"bfloat16", 2},
                             {"complex64", 8},
                             {"complex128", 16},
                             {"float8_e5m2", 1},
                             {"float8_e4m3fn", 1}};
  return kTypes[number > 0 && number < std::ssize(kTypes) ? number : 0];
}

}  // namespace gpuwatch::pjrt
