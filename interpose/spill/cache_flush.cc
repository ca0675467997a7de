#include "interpose/spill/cache_flush.h"

#include <atomic>

#include "interpose/census/python_api.h"
#include "interpose/spill/gate.h"

namespace gpuwatch::spill {
namespace {

constinit std::atomic<bool> pending = false;

int Flush(void* /*argument*/) {
  const auto api = census::PythonApi::Find();
  census::Object* torch = api && !api->is_finalizing() ? Loaded(*api, "torch._C") : nullptr;
  if (torch && !IsCapturing() && !api->PyObject_CallMethod(torch, "_cuda_emptyCache", nullptr))
    api->PyErr_Clear();
  pending = false;
  return 0;
}

}  // namespace

bool RequestCacheFlush() {
  const auto api = census::PythonApi::Find();
  if (!api || !api->Py_IsInitialized() || api->is_finalizing()) return false;
  if (!pending.exchange(true) && api->Py_AddPendingCall(Flush, nullptr) != 0) pending = false;
  return pending;
}

bool IsCacheFlushed() { return !pending; }

}  // namespace gpuwatch::spill
