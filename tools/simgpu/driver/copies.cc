#include <algorithm>
#include <cstring>

#include "tools/simgpu/driver/allocations.h"
#include "tools/simgpu/driver/contents.h"
#include "tools/simgpu/driver/stream.h"
#include "tools/simgpu/driver/virtual_memory.h"
#include "tools/simgpu/state/notes.h"

namespace gpuwatch::simgpu {
namespace {

// One end of a copy.
struct End {
  CUdeviceptr address;
  bool must_be_allocated;
};

End Anywhere(CUdeviceptr address) { return {address, false}; }
End Allocated(CUdeviceptr address) { return {address, true}; }

CUresult Locate(End end, size_t size, bool& on_device) {
  if (HasHole(end.address, size)) return CUDA_ERROR_INVALID_VALUE;
  const std::optional<Allocation> allocation = FindAllocation(end.address);
  on_device = allocation && !allocation->host_accessible();
  if (!allocation) {
    return end.must_be_allocated || end.address == 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
  }
  // Adjacent mappings act as one range.
  const bool fits = allocation->kind == Kind::kMapped ||
                    size <= allocation->size - (end.address - allocation->address);
  return fits || !on_device ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult CopyNow(End to, End from, size_t size) {
  if (size == 0) return CUDA_SUCCESS;
  bool to_device = false;
  bool from_device = false;
  RETURN_IF_ERROR(Locate(to, size, to_device));
  RETURN_IF_ERROR(Locate(from, size, from_device));
  if (to_device && from_device) {
    CopyContents(to.address, from.address, size);
  } else if (to_device) {
    WriteContents(to.address, Pointer(from.address), size);
  } else if (from_device) {
    ReadContents(Pointer(to.address), from.address, size);
  } else {
    memmove(Pointer(to.address), Pointer(from.address), size);
  }
  return CUDA_SUCCESS;
}

CUresult Copy(End to, End from, size_t size, CUstream stream) {
  return Submit(stream, [=] { return CopyNow(to, from, size); });
}

template <typename T>
CUresult FillNow(CUdeviceptr to, T value, size_t count) {
  if (count == 0) return CUDA_SUCCESS;
  const size_t size = count * sizeof(T);
  bool on_device = false;
  RETURN_IF_ERROR(Locate(Allocated(to), size, on_device));
  if (!on_device) {
    std::fill_n(Pointer<T*>(to), count, value);
  } else if (sizeof(T) == 1 || value == 0) {
    FillContents(to, static_cast<char>(value), size);
  } else if (size <= kMaxKeptBytes) {
    WriteContents(to, std::vector<T>(count, value).data(), size);
  } else {
    ForgetContents(to, size);
  }
  return CUDA_SUCCESS;
}

template <typename T>
CUresult Fill(CUdeviceptr to, T value, size_t count, CUstream stream) {
  return Submit(stream, [=] { return FillNow(to, value, count); });
}

CUresult CopyRowsNow(const CUDA_MEMCPY2D& copy) {
  const auto start = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    return type == CU_MEMORYTYPE_HOST ? Address(host) : device;
  };
  const CUdeviceptr to = start(copy.dstMemoryType, copy.dstHost, copy.dstDevice) + copy.dstXInBytes;
  const CUdeviceptr from =
      start(copy.srcMemoryType, copy.srcHost, copy.srcDevice) + copy.srcXInBytes;
  for (size_t row = 0; row < copy.Height; ++row) {
    RETURN_IF_ERROR(CopyNow(Anywhere(to + (copy.dstY + row) * copy.dstPitch),
                            Anywhere(from + (copy.srcY + row) * copy.srcPitch), copy.WidthInBytes));
  }
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return Copy(Anywhere(to), Anywhere(from), size, stream);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return Copy(Allocated(to), Anywhere(Address(from)), size, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return Copy(Anywhere(Address(to)), Allocated(from), size, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return Copy(Allocated(to), Allocated(from), size, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size,
                           CUstream stream) {
  return cuMemcpyDtoDAsync_v2(to, from, size, stream);
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, CUstream stream) {
  if (copy == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (copy->srcMemoryType == CU_MEMORYTYPE_ARRAY || copy->dstMemoryType == CU_MEMORYTYPE_ARRAY) {
    return Refuse("cuMemcpy2D", CUDA_ERROR_NOT_SUPPORTED);
  }
  return Submit(stream, [copy = *copy] { return CopyRowsNow(copy); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return Fill(to, value, count, stream);
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return Fill(to, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return Fill(to, value, count, stream);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return cuMemcpyAsync(to, from, size, nullptr);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t size) {
  return cuMemcpyHtoDAsync_v2(to, from, size, nullptr);
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t size) {
  return cuMemcpyDtoHAsync_v2(to, from, size, nullptr);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return cuMemcpyDtoDAsync_v2(to, from, size, nullptr);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size) {
  return cuMemcpyDtoD_v2(to, from, size);
}

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D* copy) { return cuMemcpy2DAsync_v2(copy, nullptr); }

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count) {
  return Fill(to, value, count, nullptr);
}

CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, size_t count) {
  return Fill(to, value, count, nullptr);
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) {
  return Fill(to, value, count, nullptr);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
