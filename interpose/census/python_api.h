// The functions of Python's own that the census calls. The library isn't linked to an interpreter,
// so they are looked up in the one that is loaded.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <optional>

namespace gpuwatch::census {

struct Object;
struct ThreadState;

// PyMethodDef.
struct Method {
  const char* name;
  Object* (*function)(Object* self, Object* arguments);
  int flags = 1;  // METH_VARARGS
  const char* documentation = nullptr;
};

// Each row is a result, a name and the parameters.
#define GPUWATCH_PYTHON_FUNCTIONS(X)                                               \
  X(int, Py_IsInitialized, ())                                                     \
  X(int, Py_AddPendingCall, (int (*)(void*), void*))                               \
  X(int, PyGILState_Check, ())                                                     \
  X(ThreadState*, PyEval_SaveThread, ())                                           \
  X(void, PyEval_RestoreThread, (ThreadState*))                                    \
  X(ThreadState*, PyThreadState_Get, ())                                           \
  X(void*, PyInterpreterState_Get, ())                                             \
  X(void, PyEval_SetTrace, (void*, Object*))                                       \
  X(void, PyEval_SetProfile, (void*, Object*))                                     \
  X(void, PyOS_BeforeFork, ())                                                     \
  X(void, PyOS_AfterFork_Child, ())                                                \
  X(void, PyErr_Clear, ())                                                         \
  X(int, PyGILState_Ensure, ())                                                    \
  X(void, PyGILState_Release, (int))                                               \
  X(int, PyObject_GC_IsTracked, (Object*))                                         \
  X(Object*, PyModule_GetDict, (Object*))                                          \
  X(Object*, PyImport_GetModuleDict, ())                                           \
  X(Object*, PyDict_GetItemString, (Object*, const char*))                         \
  X(Object*, PyObject_GetAttrString, (Object*, const char*))                       \
  X(int, PyObject_SetAttrString, (Object*, const char*, Object*))                  \
  X(Object*, PyObject_Call, (Object*, Object*, Object*))                           \
  X(Object*, PyObject_CallMethod, (Object*, const char*, const char*, ...))        \
  X(Object*, Py_BuildValue, (const char*, ...))                                    \
  X(Object*, PyBytes_FromStringAndSize, (const char*, ssize_t))                    \
  X(Object*, PyLong_FromSsize_t, (ssize_t))                                        \
  X(ssize_t, PyLong_AsSsize_t, (Object*))                                          \
  X(Object*, PyList_New, (ssize_t))                                                \
  X(ssize_t, PyList_Size, (Object*))                                               \
  X(Object*, PyList_GetItem, (Object*, ssize_t))                                   \
  X(int, PyList_Append, (Object*, Object*))                                        \
  X(Object*, PyTuple_GetItem, (Object*, ssize_t))                                  \
  X(int, PyType_IsSubtype, (Object*, Object*))                                     \
  X(unsigned long, PyType_GetFlags, (Object*))                                     \
  X(Object*, PyCFunction_NewEx, (const Method*, Object*, Object*))                 \
  X(Object*, Py_CompileStringExFlags, (const char*, const char*, int, void*, int)) \
  X(Object*, PyEval_EvalCode, (Object*, Object*, Object*))

struct PythonApi {
  // Empty if no interpreter is loaded, or if it lacks one of the functions.
  static std::optional<PythonApi> Find();

#define X(result, name, parameters) result(*name) parameters;
  GPUWATCH_PYTHON_FUNCTIONS(X)
#undef X
  int (*is_finalizing)();
  // Some releases lack these.
  void (*enter_tracing)(ThreadState*);
  void (*set_evaluator)(void* interpreter, void* evaluator);
  void* default_evaluator;
};

// A module that has been imported, or null.
inline Object* Loaded(const PythonApi& api, const char* module) {
  return api.PyDict_GetItemString(api.PyImport_GetModuleDict(), module);
}

// Lets the program's other threads run while this one, which holds the GIL, waits.
class WithoutGil {
 public:
  explicit WithoutGil(const PythonApi& api) : api_(api), thread_(api.PyEval_SaveThread()) {}
  ~WithoutGil() {
    // Python would end this thread, by unwinding through frames that may not allow it.
    while (api_.is_finalizing()) pause();
    api_.PyEval_RestoreThread(thread_);
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  const PythonApi& api_;
  ThreadState* thread_;
};

}  // namespace gpuwatch::census
