// Linked statically, so that nothing can be preloaded into it.
#include <unistd.h>

int main(int argc, char** /*argv*/) { return argc > 1 ? static_cast<int>(sleep(1)) : 0; }
