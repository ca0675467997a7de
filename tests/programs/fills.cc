// Takes blocks of 256 MiB from the driver, marks both ends of each, and checks them. The argument
// is how many. With a second, it grows one range of addresses instead, as llama.cpp's pool does.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr size_t kSize = 256 << 20;

CUresult Grow(CUdeviceptr address) {
  CUmemAllocationProp where = {.type = CU_MEM_ALLOCATION_TYPE_PINNED};
  where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemGenericAllocationHandle handle = 0;
  if (const CUresult result = cuMemCreate(&handle, kSize, &where, 0)) return result;
  cuMemMap(address, kSize, 0, handle, 0);
  cuMemRelease(handle);
  const CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return cuMemSetAccess(address, kSize, &access, 1);
}

// How many blocks it got, kept its bytes, and looked like memory on the card.
int Fill(int count, bool grows) {
  CUdeviceptr range = 0;
  cuMemAddressReserve(&range, count * kSize, 0, 0, 0);
  std::vector<CUdeviceptr> blocks;
  for (int i = 0; i < count; ++i) {
    CUdeviceptr block = range + i * kSize;
    if (grows ? Grow(block) : cuMemAlloc(&block, kSize)) break;  // spills
    for (const CUdeviceptr end : {block, block + kSize - sizeof(i)})
      cuMemcpyHtoD(end, &i, sizeof(i));
    blocks.push_back(block);
  }
  int right = 0;
  for (int i = 0; i < std::ssize(blocks); ++i) {
    const CUdeviceptr last = blocks[i] + kSize - sizeof(i);
    int ends[2] = {-1, -1};
    cuMemcpyDtoH(&ends[0], blocks[i], sizeof(i));
    cuMemcpyDtoH(&ends[1], last, sizeof(i));
    unsigned type = 0;
    cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, last);
    CUdeviceptr start = 0;
    size_t size = 0;
    cuMemGetAddressRange(&start, &size, last);
    const CUresult freed = grows ? cuMemUnmap(blocks[i], kSize) : cuMemFree(blocks[i]);
    right += ends[0] == i && ends[1] == i && type == CU_MEMORYTYPE_DEVICE && start == blocks[i] &&
             size == kSize && freed == CUDA_SUCCESS;
  }
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  // Twice, since what the first round gives back must count against the limit no more.
  for (int round = 0; round < 2; ++round) printf("%d\n", Fill(atoi(argv[1]), argc > 2));
}
