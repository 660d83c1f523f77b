// A library that the tests preload into pipe to make its file operations fail, so that the program
// itself needs no fault points.
//
// It counts the calls that change anything below the folder FAULT_ROOT. The variable FAULT says
// what then happens:
//
//   crash   Call number FAULT_AT kills the process.
//   term    Call number FAULT_AT sends SIGTERM, and then goes on.
//   full    Call number FAULT_AT and all later ones fail as on a full disk.
//   locks   Every flock fails, as on a file system without locks.
//   local   Every flock succeeds and locks nothing, as other nodes see it on some file systems.
//   links   Every hard link fails, as on a file system without those.
//
// If FAULT_COUNT is set, the number of calls is written to that file at exit.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// The C library's own function of this name.
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_long calls;

static bool fault_is(const char *name) {
    return strcmp(getenv("FAULT"), name) == 0;
}

// Counts a call that changes `path`, and sends a signal if one is due. Returns whether the call
// must fail, and then sets errno.
static bool inject_at_path(const char *path) {
    const char *root = getenv("FAULT_ROOT");
    if (strncmp(path, root, strlen(root)) != 0) {
        return false;
    }
    long call = ++calls;
    long faulty_call = atol(getenv("FAULT_AT"));
    if (call == faulty_call && fault_is("crash")) {
        raise(SIGKILL);
    }
    if (call == faulty_call && fault_is("term")) {
        raise(SIGTERM);
    }
    if (call >= faulty_call && fault_is("full")) {
        errno = ENOSPC;
        return true;
    }
    return false;
}

// Works like inject_at_path, for an open file.
static bool inject_at_file(int file) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    char path[4096] = "";
    if (readlink(link, path, sizeof path - 1) <= 0) {
        return false;
    }
    return inject_at_path(path);
}

// The fault comes in the middle of a write, so that half of its bytes are left behind.
ssize_t write(int file, const void *bytes, size_t count) {
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) {
        return REAL(write)(file, bytes, count);
    }
    ssize_t first_half = REAL(write)(file, bytes, count / 2);
    if (first_half < 0 || inject_at_file(file)) {
        return -1;
    }
    ssize_t rest = REAL(write)(file, (const char *)bytes + first_half, count - first_half);
    if (rest < 0) {
        return -1;
    }
    return first_half + rest;
}

// The machine stays up in these tests, so a real sync would only cost time.
int fsync(int file) {
    return inject_at_file(file) ? -1 : 0;
}

int rename(const char *from, const char *to) {
    return inject_at_path(to) ? -1 : REAL(rename)(from, to);
}

int mkdir(const char *path, mode_t mode) {
    return inject_at_path(path) ? -1 : REAL(mkdir)(path, mode);
}

ssize_t copy_file_range(int from, off64_t *from_offset, int to, off64_t *to_offset, size_t count,
                        unsigned flags) {
    if (inject_at_file(to)) {
        return -1;
    }
    return REAL(copy_file_range)(from, from_offset, to, to_offset, count, flags);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    if (fault_is("links")) {
        errno = EPERM;
        return -1;
    }
    return inject_at_path(to) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int flock(int file, int operation) {
    if (fault_is("locks")) {
        errno = ENOLCK;
        return -1;
    }
    if (fault_is("local")) {
        return 0;
    }
    return REAL(flock)(file, operation);
}

__attribute__((destructor)) static void write_count(void) {
    const char *path = getenv("FAULT_COUNT");
    if (path == NULL) {
        return;
    }
    FILE *file = fopen(path, "w");
    if (file != NULL) {
        fprintf(file, "%ld", (long)calls);
        fclose(file);
    }
}
