#pragma once

#include <pthread.h>

#ifdef __clang__
#define GPUWATCH_LOCKING(attribute) __attribute__((attribute))
#else
#define GPUWATCH_LOCKING(attribute)
#endif
#define GUARDED_BY(mutex) GPUWATCH_LOCKING(guarded_by(mutex))
#define REQUIRES(mutex) GPUWATCH_LOCKING(requires_capability(mutex))

namespace gpuwatch {

// Constant-initialised and never destroyed, so it works before our constructor and during exit.
class GPUWATCH_LOCKING(capability("mutex")) Mutex {
  friend class Lock;
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

class GPUWATCH_LOCKING(scoped_lockable) Lock {
 public:
  explicit Lock(Mutex& mutex) GPUWATCH_LOCKING(acquire_capability(mutex)) : mutex_(mutex) {
    pthread_mutex_lock(&mutex_.mutex_);
  }
  ~Lock() GPUWATCH_LOCKING(release_capability()) { pthread_mutex_unlock(&mutex_.mutex_); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  Mutex& mutex_;
};

// File calls are cancellation points, and a thread cancelled in one would keep our locks for good.
class NoCancel {
 public:
  NoCancel() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  ~NoCancel() { pthread_setcancelstate(previous_, nullptr); }
  NoCancel(const NoCancel&) = delete;
  NoCancel& operator=(const NoCancel&) = delete;

 private:
  int previous_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace gpuwatch
