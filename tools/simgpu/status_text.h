#ifndef TOOLS_SIMGPU_STATUS_TEXT_H_
#define TOOLS_SIMGPU_STATUS_TEXT_H_

namespace gpuwatch::simgpu {

// The text of a driver or runtime status, which share their numbers. Programs match on some of
// these. Null for the rarer ones, whose names serve instead.
constexpr const char* StatusText(int status) {
  switch (status) {
    case 0:
      return "no error";
    case 1:
      return "invalid argument";
    case 2:
      return "out of memory";
    case 3:
      return "initialization error";
    case 100:
      return "no CUDA-capable device is detected";
    case 101:
      return "invalid device ordinal";
    case 201:
      return "invalid device context";
    case 801:
      return "operation not supported";
    default:
      return nullptr;
  }
}

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_STATUS_TEXT_H_
