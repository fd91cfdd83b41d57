/* Stands in for NVIDIA's driver, which Legate's wheels load even when they use no GPU. */

#include <string.h>

enum { SUCCESS = 0, NO_DEVICE = 100 };

static int no_device(void) { return NO_DEVICE; }

static int describe(const char **text) {
  *text = "no device";
  return SUCCESS;
}

int cuInit(void) { return NO_DEVICE; }
int cuMemFreeHost(void) { return NO_DEVICE; }
int cuMemFree_v2(void) { return NO_DEVICE; }
int cuGetErrorName(int error, const char **text) { return describe(text); }
int cuGetErrorString(int error, const char **text) { return describe(text); }

/* Realm aborts unless it finds every function that it asks for. */
int cuGetProcAddress(const char *name, void **function) {
  *function = strcmp(name, "cuGetErrorName") == 0     ? (void *)cuGetErrorName
              : strcmp(name, "cuGetErrorString") == 0 ? (void *)cuGetErrorString
                                                      : (void *)no_device;
  return SUCCESS;
}

int cuGetProcAddress_v2(const char *name, void **function) {
  return cuGetProcAddress(name, function);
}
