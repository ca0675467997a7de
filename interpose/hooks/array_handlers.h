// Handlers for arrays. Their layout is the driver's secret, so each counts as its elements' bytes.
#pragma once

#include <cudaTypedefs.h>

#include <algorithm>

#include "interpose/hooks/memory_handlers.h"

namespace gpuwatch::handlers {

inline Bytes ArrayBytes(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels) {
  // These get their memory from cuMemCreate.
  if (shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) return 0;
  const CUarray_format format = shape.Format;
  const size_t channel = format == CU_AD_FORMAT_FLOAT || format == CU_AD_FORMAT_SIGNED_INT32 ||
                                 format == CU_AD_FORMAT_UNSIGNED_INT32
                             ? 4
                         : format == CU_AD_FORMAT_HALF || format == CU_AD_FORMAT_SIGNED_INT16 ||
                                 format == CU_AD_FORMAT_UNSIGNED_INT16
                             ? 2
                             : 1;
  const bool layered = shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
  size_t elements = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 32U); ++level) {
    const auto side = [](size_t length, unsigned halvings) {
      return std::max<size_t>(length >> halvings, 1);
    };
    elements += side(shape.Width, level) * side(shape.Height, level) *
                side(shape.Depth, layered ? 0 : level);
    if (std::max({shape.Width, shape.Height, layered ? 0 : shape.Depth}) >> level <= 1) break;
  }
  return static_cast<Bytes>(elements * shape.NumChannels * channel);
}

template <typename Handle>
CUresult ConcludeArray(Call& call, CUresult result, const Handle* array, Bytes bytes) {
  return Conclude(call, result, Layer::kDevice, bytes,
                  [&] { return capture::kUnaddressed | AddressOf(*array); });
}

inline CUresult CreateArray(Real<PFN_cuArrayCreate_v3020> real, CUarray* array,
                            const CUDA_ARRAY_DESCRIPTOR* flat) {
  const Bytes bytes =
      flat ? ArrayBytes({flat->Width, flat->Height, 0, flat->Format, flat->NumChannels}, 1) : 0;
  return ConcludeArray(real.call, real(array, flat), array, bytes);
}

template <typename Function, typename Handle, typename... Levels>
CUresult Create3dArray(Real<Function> real, Handle* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                       Levels... levels) {
  const Bytes bytes = shape ? ArrayBytes(*shape, (levels + ... + 0)) : 0;
  return ConcludeArray(real.call, real(array, shape, levels...), array, bytes);
}

template <typename Function, typename Handle>
CUresult DestroyArray(Real<Function> real, Handle array) {
  const PendingFree pending(array ? capture::kUnaddressed | AddressOf(array) : 0);
  const CUresult result = real(array);
  if (result == CUDA_SUCCESS) pending.Commit();
  return result;
}

}  // namespace gpuwatch::handlers
