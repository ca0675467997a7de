#include "interpose/loader/fork_gate.h"

#include <sched.h>

#include <atomic>

#include "interpose/base/clock.h"

namespace gpuwatch {
namespace {

constinit std::atomic<int> walking = 0;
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
  for (++walking; forking > 0; ++walking) {
    --walking;
    if (!WaitAWhile([] { return forking == 0; })) {
      ++walking;
      return;
    }
  }
}

NoFork::~NoFork() {
  if (--depth == 0) --walking;
}

// The forking thread counts as inside, so that other fork handlers may call our hooks.
void NoFork::BeforeFork() {
  const int own = depth++ > 0;
  ++forking;
  WaitAWhile([&] { return walking == own; });
}

void NoFork::InParent() {
  --forking;
  --depth;
}

void NoFork::InChild() {
  forking = 0;
  walking = --depth > 0;
}

}  // namespace gpuwatch
