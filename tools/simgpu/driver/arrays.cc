#include <algorithm>

#include "tools/simgpu/driver/address_space.h"
#include "tools/simgpu/driver/heap.h"
#include "tools/simgpu/state/notes.h"

// Arrays take their elements' bytes, with no padding. Nothing can be copied to or from them.
namespace gpuwatch::simgpu {
namespace {

// 0 for the planar and compressed formats.
size_t ChannelBytes(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    default:
      return 0;
  }
}

// A double, so that an absurd shape can't overflow.
double Elements(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned level) {
  const auto extent = [](size_t size) { return static_cast<double>(std::max<size_t>(size, 1)); };
  const bool layered = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  return extent(shape.Width >> level) * extent(shape.Height >> level) *
         extent(layered ? shape.Depth : shape.Depth >> level);
}

template <typename Handle>
CUresult Create(const char* call, Handle* handle, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                unsigned levels) {
  if (handle == nullptr || shape == nullptr || shape->Width == 0) return CUDA_ERROR_INVALID_VALUE;
  if (ChannelBytes(shape->Format) == 0 ||
      (shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) {
    return Refuse(call, CUDA_ERROR_NOT_SUPPORTED);
  }
  double elements = Elements(*shape, 0);
  const size_t longest = std::max({shape->Width, shape->Height, shape->Depth});
  for (unsigned level = 1; level < std::min(levels, 64U) && longest >> level != 0; ++level) {
    elements += Elements(*shape, level);
  }
  const double bytes =
      elements * static_cast<double>(ChannelBytes(shape->Format) * shape->NumChannels);
  if (bytes >= kImpossibleSize) return CUDA_ERROR_OUT_OF_MEMORY;
  CUdeviceptr address = 0;
  RETURN_IF_ERROR(AllocateOnDevice(static_cast<size_t>(bytes), Kind::kArray, address));
  return Output(handle, Pointer<Handle>(address));
}

}  // namespace

extern "C" {

CUresult cuArrayCreate_v2(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* flat) {
  if (flat == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUDA_ARRAY3D_DESCRIPTOR shape{flat->Width, flat->Height, 0, flat->Format,
                                      flat->NumChannels};
  return Create("cuArrayCreate", array, &shape, 1);
}

CUresult cuArray3DCreate_v2(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return Create("cuArray3DCreate", array, shape, 1);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                unsigned levels) {
  return Create("cuMipmappedArrayCreate", array, shape, levels);
}

CUresult cuArrayDestroy(CUarray array) { return FreeAllocation(Address(array), {Kind::kArray}); }

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
  return FreeAllocation(Address(array), {Kind::kArray});
}

}  // extern "C"
}  // namespace gpuwatch::simgpu
