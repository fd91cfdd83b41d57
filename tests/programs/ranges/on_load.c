// A library that starts NVTX as it is loaded.
#include <nvtx3/nvToolsExt.h>

__attribute__((constructor)) static void on_load(void) { nvtxMarkA("loaded"); }
