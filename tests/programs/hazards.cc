// Does things that have broken other interposers, and prints what it saw. Its output must be the
// same with and without the preload. The first argument chooses one; the second is a plugin.
#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr size_t kTooMuch = size_t{1} << 40;
const char* plugin = nullptr;
CUcontext context = nullptr;

void Start() {
  printf("%d", cuInit(0));
  printf(" %d", cuDevicePrimaryCtxRetain(&context, 0));
  printf(" %d\n", cuCtxSetCurrent(context));
}

int Cycle(size_t size = 4096) {
  CUdeviceptr address = 0;
  const CUresult result = cuMemAlloc(&address, size);
  return result == CUDA_SUCCESS ? cuMemFree(address) : result;
}

// Runs `work` while two other threads allocate.
template <typename Work>
void UnderLoad(Work work) {
  std::atomic<bool> done = false;
  const auto load = [&] {
    for (cuCtxSetCurrent(context); !done;) Cycle();
  };
  std::thread first(load);
  std::thread second(load);
  work();
  done = true;
  first.join();
  second.join();
}

void Errors() {
  dlopen("libnot-there.so", RTLD_NOW);
  errno = EDOM;
  Start();
  for (const size_t size : {size_t{4096}, kTooMuch, size_t{0}}) {
    errno = EDOM;
    const int result = Cycle(size);
    printf("%d %d\n", result, errno);
  }
  setenv("CUDA_VISIBLE_DEVICES", "0", 1);
  // NVIDIA's driver clears the error itself as it starts, and the simulated one doesn't.
  const char* error = dlerror();
  printf("%s\n", error ? error : "none");
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  for (const char* name : {"cuMemAlloc_v2", "cuMemAlloc_v9", "cudnnCreate", "cu", ""}) {
    for (int repeat = 0; repeat < 2; ++repeat) {
      const bool found = dlsym(driver, name) != nullptr;
      printf("%d %d\n", found, dlerror() != nullptr);
    }
  }
}

// The real driver crashes on some of these. What counts is that it does the same when watched.
template <typename Risky>
void InChild(Risky risky) {
  fflush(stdout);
  if (fork() == 0) {
    printf("%d\n", risky());
    fflush(stdout);
    _exit(0);
  }
  int status = 0;
  wait(&status);
  printf("%d\n", WIFSIGNALED(status));
}

void NullArguments() {
  void* function = nullptr;
  InChild([] { return cuGetProcAddress("", nullptr, 0, 0, nullptr); });
  InChild([] { return cuGetProcAddress("cuMemAlloc", nullptr, 12000, 0, nullptr); });
  InChild([] { return Start(), cuMemAlloc(nullptr, 1); });
  printf("%d\n", cuGetProcAddress("cuNothing", &function, 12000, 0, nullptr));
  printf("%d\n", cuGetProcAddress("cuMemAlloc", &function, 99000, 0, nullptr));
  printf("%d\n", Cycle());
  printf("%d\n", cuDevicePrimaryCtxRetain(&context, 0));
  Start();
  printf("%d\n", cuMemFree(0));
  printf("%d\n", cuMemFree(12345));
  printf("%d\n", cuDevicePrimaryCtxRetain(&context, 1000));
  printf("%d\n", cuDevicePrimaryCtxRelease(-5));
  std::thread([] { printf("%d\n", Cycle()); }).join();
}

void Plugin() {
  void* library = dlopen(plugin, RTLD_NOW | RTLD_LOCAL);
  reinterpret_cast<void (*)()>(dlsym(library, "Probe"))();
  Start();
  Cycle();
  try {
    reinterpret_cast<void (*)()>(dlsym(library, "Throw"))();
  } catch (const std::runtime_error& error) {
    printf("%s\n", error.what());
  }
}

void Fork() {
  Start();
  CUdeviceptr inherited = 0;
  cuMemAlloc(&inherited, 12345);
  fflush(stdout);
  int clean = 0;
  UnderLoad([&] {
    for (int i = 0; i < 50; ++i) {
      const pid_t child = fork();
      if (child == 0) {
        alarm(5);
        cuMemFree(inherited);
        setenv("CUDA_VISIBLE_DEVICES", "1", 1);
        _exit(dlopen(plugin, RTLD_NOW) == nullptr);
      }
      int status = -1;
      clean += waitpid(child, &status, 0) == child && status == 0;
    }
  });
  printf("%d\n", clean);
}

void Unload() {
  Start();
  int failures = 0;
  UnderLoad([&] {
    for (int i = 0; i < 200; ++i) {
      void* library = dlopen(plugin, RTLD_NOW);
      reinterpret_cast<void (*)(int (*)(size_t), int*)>(dlsym(library, "Call"))(Cycle, &failures);
      dlclose(library);
    }
  });
  printf("%d\n", failures);
}

void CloseEverything() {
  Start();
  for (int fd = 3; fd < 1024; ++fd) close(fd);
  const int own = open("own.txt", O_RDWR | O_CREAT | O_TRUNC, 0600);
  printf("%d %d\n", own, chdir("/"));
  CUdeviceptr address = 0;
  for (int i = 0; i < 5000; ++i) cuMemAlloc(&address, 512);
  printf("%d\n", Cycle(kTooMuch));
  printf("%ld %d\n", lseek(own, 0, SEEK_END), dup(own));
}

// Every low descriptor becomes the program's own file, which nothing may read from or write to.
void ReuseDescriptors() {
  Start();
  Cycle();
  const int own = open("own.txt", O_RDWR | O_CREAT | O_TRUNC, 0600);
  printf("%zd\n", pwrite(own, "abcdef", 6, 0));
  for (int fd = 3; fd < 64; ++fd) dup2(own, fd);
  close(STDERR_FILENO);
  printf("%d\n", fcntl(own, F_DUPFD_CLOEXEC, 0));
  std::thread([] { printf("%d\n", cuCtxSetCurrent(context) + Cycle() + Cycle(kTooMuch)); }).join();
  printf("%ld", lseek(own, 0, SEEK_CUR));
  printf(" %ld\n", lseek(own, 0, SEEK_END));
}

void Children() {
  static std::atomic<int> signals = 0;
  signal(SIGCHLD, [](int) { ++signals; });
  Start();
  printf("%d\n", Cycle(kTooMuch));
  printf("%d %d\n", signals.load(), wait(nullptr));
  signal(SIGCHLD, SIG_IGN);
  printf("%d\n", Cycle(kTooMuch + 1));
}

void SmallStack() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 32 << 10);
  pthread_t thread;
  const auto work = [](void*) -> void* {
    Start();
    printf("%d\n", Cycle());
    printf("%d\n", Cycle(kTooMuch));
    return nullptr;
  };
  pthread_create(&thread, &attributes, work, nullptr);
  pthread_join(thread, nullptr);
}

void ExitUnderLoad() {
  Start();
  UnderLoad([] { exit(Cycle() + 7); });
}

// Never ends. For a test that kills it.
void Churn() {
  Start();
  fflush(stdout);
  UnderLoad([] {
    for (std::vector<CUdeviceptr> held;;) {
      while (held.size() < 700) cuMemAlloc(&held.emplace_back(), 4096);
      for (; !held.empty(); held.pop_back()) cuMemFree(held.back());
    }
  });
}

}  // namespace

int main(int /*argc*/, char** argv) {
  plugin = argv[2];
  const std::map<std::string, void (*)()> hazards = {
      {"errors", Errors},      {"null", NullArguments},
      {"plugin", Plugin},      {"fork", Fork},
      {"unload", Unload},      {"close", CloseEverything},
      {"children", Children},  {"small-stack", SmallStack},
      {"exit", ExitUnderLoad}, {"reuse", ReuseDescriptors},
      {"churn", Churn}};
  hazards.find(argv[1])->second();
}
