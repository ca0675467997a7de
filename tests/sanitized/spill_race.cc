// Moves pages back and forth while other threads copy to and from them, for ThreadSanitizer. It
// runs on the simulated GPU, which fails a copy that meets an unmapped page.
#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>

#include "interpose/spill/allowance.h"
#include "interpose/spill/pages.h"

namespace gpuwatch::spill {

// In place of the run's limit, which takes a reporter to set.
bool Charge(Bytes) { return true; }

namespace {

constexpr int kThreads = 4;
constexpr int kPagesEach = 6;
constexpr int kMoves = 300;

std::atomic<bool> finished = false;
std::atomic<int> faults = 0;
// Not atomic, so that only the gate orders its reads and its writes.
int moves = 0;

// Adds one to a count on each of the thread's pages in turn, and checks the count that it finds.
void Count(CUcontext context, Address first) {
  DRIVER(cuCtxSetCurrent, context);
  int last_move = 0;
  for (int round = 0; !finished; ++round) {
    for (Address page = first; page < first + kPagesEach * kPage; page += kPage) {
      const Passage passage;
      int found = 0;
      const int next = round + 1;
      faults += round > 0 && DRIVER(cuMemcpyDtoH, &found, page, sizeof(found)) != CUDA_SUCCESS;
      faults += found != round || moves < last_move;
      faults += DRIVER(cuMemcpyHtoD, page, &next, sizeof(next)) != CUDA_SUCCESS;
      last_move = moves;
    }
  }
}

int Run() {
  if (!dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL)) return 2;
  CUcontext context = nullptr;
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);
  constexpr int kPages = kThreads * kPagesEach;
  Pages pages(0);
  const Address block = pages.MakeBlock({.bytes = kPages * kPage}, kPages * kPage / 2, false);
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i)
    threads.emplace_back(Count, context, block + kPage * kPagesEach * i);
  for (int i = 0; i < kMoves; ++i) {
    const Address chosen[] = {block + kPage * (i * 7 % kPages)};
    if (const Standstill standstill; standstill) moves += pages.Move(standstill, chosen);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  finished = true;
  for (std::thread& thread : threads) thread.join();
  printf("%d moves, %d faults\n", moves, faults.load());
  return 0;
}

}  // namespace
}  // namespace gpuwatch::spill

int main() { return gpuwatch::spill::Run(); }
