#ifndef TOOLS_SIMGPU_STATE_STATE_H_
#define TOOLS_SIMGPU_STATE_STATE_H_

#include <pthread.h>

#include <cerrno>

#include "tools/simgpu/state/layout.h"

namespace gpuwatch::simgpu {

// Maps the run's state at first use. Null, after one line on stderr, where that fails.
State* SharedState();

// A new descriptor for the state file, or -1.
int OpenStateFile();

// Guards data that is valid after every store, so a holder's death needs no repair.
class SharedLock {
 public:
  explicit SharedLock(pthread_mutex_t& mutex) : mutex_(mutex) {
    if (pthread_mutex_lock(&mutex_) == EOWNERDEAD) pthread_mutex_consistent(&mutex_);
  }
  SharedLock(const SharedLock&) = delete;
  SharedLock& operator=(const SharedLock&) = delete;
  ~SharedLock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t& mutex_;
};

}  // namespace gpuwatch::simgpu

#endif  // TOOLS_SIMGPU_STATE_STATE_H_
