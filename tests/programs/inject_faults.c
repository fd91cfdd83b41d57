// A library to preload into tracewell. It injects a fault at an exact moment.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

// The file $CUT is cut to $CUT_TO bytes as soon as the function $CUT_AT is called on it.
static void cut(const char *function, int descriptor) {
    const char *path = getenv("CUT");
    struct stat named, used;
    if (path && !strcmp(getenv("CUT_AT"), function) && !stat(path, &named) &&
        !fstat(descriptor, &used) && named.st_dev == used.st_dev && named.st_ino == used.st_ino &&
        truncate(path, atol(getenv("CUT_TO"))))
        abort();
}

ssize_t read(int descriptor, void *buffer, size_t size) {
    cut("read", descriptor);
    return REAL(read)(descriptor, buffer, size);
}

ssize_t pread64(int descriptor, void *buffer, size_t size, off64_t offset) {
    cut("pread", descriptor);
    return REAL(pread64)(descriptor, buffer, size, offset);
}

off64_t lseek64(int descriptor, off64_t offset, int whence) {
    if (offset > 0) cut("seek", descriptor);
    return REAL(lseek64)(descriptor, offset, whence);
}

// With $INTERRUPT, Ctrl-C comes when an output has been written but has no name yet.
int fdatasync(int descriptor) {
    if (getenv("INTERRUPT")) {
        kill(getpid(), SIGINT);
        for (;;) pause();
    }
    return REAL(fdatasync)(descriptor);
}
