// Preloaded into pipe by the tests, so that the program itself needs no fault points.
//
// It counts the calls that change anything below FAULT_ROOT. At call FAULT_AT it kills the process (FAULT=crash),
// asks it to stop (term), or fails that and every later call as a full disk does (full). FAULT=locks and FAULT=links
// play file systems without those. At exit it writes the count to FAULT_COUNT.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_long calls;

static int is(const char *fault) { return strcmp(getenv("FAULT"), fault) == 0; }

static int fails(const char *path) {
    const char *root = getenv("FAULT_ROOT");
    if (strncmp(path, root, strlen(root)) != 0) return 0;
    long call = ++calls, at = atol(getenv("FAULT_AT"));
    if (call == at && is("crash")) raise(SIGKILL);
    if (call == at && is("term")) raise(SIGTERM);
    if (call < at || !is("full")) return 0;
    errno = ENOSPC;
    return 1;
}

static int fails_on(int file) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && fails(path);
}

// A failing write leaves half of its bytes behind.
ssize_t write(int file, const void *bytes, size_t count) {
    struct stat kind;
    if (fstat(file, &kind) != 0 || !S_ISREG(kind.st_mode)) return REAL(write)(file, bytes, count);
    ssize_t half = REAL(write)(file, bytes, count / 2);
    if (half < 0 || fails_on(file)) return -1;
    ssize_t rest = REAL(write)(file, (const char *)bytes + half, count - half);
    return rest < 0 ? rest : half + rest;
}

// The machine stays up, so the real sync would only cost time.
int fsync(int file) { return fails_on(file) ? -1 : 0; }

int rename(const char *from, const char *to) { return fails(to) ? -1 : REAL(rename)(from, to); }

int mkdir(const char *path, mode_t mode) { return fails(path) ? -1 : REAL(mkdir)(path, mode); }

ssize_t copy_file_range(int from, off64_t *at, int to, off64_t *to_at, size_t count, unsigned flags) {
    return fails_on(to) ? -1 : REAL(copy_file_range)(from, at, to, to_at, count, flags);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    if (is("links")) return errno = EPERM, -1;
    return fails(to) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int flock(int file, int operation) { return is("locks") ? (errno = ENOLCK, -1) : REAL(flock)(file, operation); }

__attribute__((destructor)) static void report(void) {
    FILE *file = getenv("FAULT_COUNT") ? fopen(getenv("FAULT_COUNT"), "w") : NULL;
    if (file) fprintf(file, "%ld", (long)calls), fclose(file);
}
