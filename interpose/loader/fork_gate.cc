#include "interpose/loader/fork_gate.h"

#include <sched.h>

#include <atomic>
#include <iterator>

#include "interpose/base/clock.h"

namespace gpuwatch {
namespace {

// Several counters, so that threads which unwind at once seldom share a cache line.
struct alignas(64) Counter {
  std::atomic<int> threads;
};
constinit Counter counters[16] = {};
constinit std::atomic<unsigned> threads_seen = 0;
constinit thread_local Counter* own_counter = nullptr;
constinit std::atomic<int> forking = 0;
constinit thread_local int depth = 0;

template <typename Done>
bool WaitAWhile(Done done) {
  for (const int64_t deadline = Now() + 1000; !done(); sched_yield()) {
    if (Now() > deadline) return false;
  }
  return true;
}

}  // namespace

NoFork::NoFork() {
  if (depth++ > 0) return;
  if (!own_counter) own_counter = &counters[threads_seen++ % std::size(counters)];
  std::atomic<int>& walking = own_counter->threads;
  for (++walking; forking > 0; ++walking) {
    --walking;
    if (!WaitAWhile([] { return forking == 0; })) {
      ++walking;
      return;
    }
  }
}

NoFork::~NoFork() {
  if (--depth == 0) --own_counter->threads;
}

// The forking thread counts as inside, so that other fork handlers may call our hooks.
void NoFork::BeforeFork() {
  const int own = depth++ > 0;
  ++forking;
  WaitAWhile([&] {
    int walking = 0;
    for (const Counter& counter : counters) walking += counter.threads;
    return walking == own;
  });
}

void NoFork::InParent() {
  --forking;
  --depth;
}

void NoFork::InChild() {
  forking = 0;
  for (Counter& counter : counters) counter.threads = 0;
  if (--depth > 0) own_counter->threads = 1;
}

}  // namespace gpuwatch
