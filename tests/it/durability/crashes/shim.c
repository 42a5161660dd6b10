// Preloaded into warchain: records each file operation under one folder, and fails one on request.
//
//   SHIM_FOLDER     the folder to watch, with no symbolic link in its path
//   SHIM_JOURNAL    where to record, as "operation\tpath\targument\tlength\n" and that many bytes
//   SHIM_FAIL       the number of the operation that fails with EIO, from 0
//   SHIM_FULL_FROM  how many operations that need space succeed before all fail with ENOSPC
//
// Syncs are recorded and not performed: the test works out from the journal what a disk would hold.

#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

// Held across each operation, so that the journal has the order in which they took effect.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static const char *folder;
static FILE *journal;
static long until_failure = -1, until_full = -1;

__attribute__((constructor)) static void start(void) {
    journal = fopen(getenv("SHIM_JOURNAL"), "we");
    if (!journal) abort();
    if (getenv("SHIM_FAIL")) until_failure = atol(getenv("SHIM_FAIL"));
    if (getenv("SHIM_FULL_FROM")) until_full = atol(getenv("SHIM_FULL_FROM"));
    folder = getenv("SHIM_FOLDER");
}

// The part of `path` below the watched folder; NULL if it lies elsewhere.
static const char *watched(const char *path) {
    if (!folder || strncmp(path, folder, strlen(folder)) != 0) return NULL;
    path += strlen(folder);
    return *path == '/' ? path + 1 : *path ? NULL : path;
}

static const char *watched_descriptor(int descriptor, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return watched(path);
}

static void record(const char *operation, const char *path, const char *argument, const void *data,
                   size_t length) {
    fprintf(journal, "%s\t%s\t%s\t%zu\n", operation, path, argument, length);
    fwrite(data, 1, length, journal);
    if (fflush(journal) != 0) abort();
}

// Takes the turn, unless the operation is to fail.
static bool begin(const char *operation, const char *path, bool needs_space) {
    pthread_mutex_lock(&turn);
    int error = until_failure-- == 0 ? EIO : needs_space && until_full == 0 ? ENOSPC : 0;
    if (needs_space && until_full > 0) until_full--;
    if (!error) return true;
    record("failed", path, operation, "", 0);
    pthread_mutex_unlock(&turn);
    errno = error;
    return false;
}

// Records the operation if it succeeded, and gives up the turn.
static long end(long result, const char *operation, const char *path, const char *argument) {
    int error = errno;
    if (result >= 0) record(operation, path, argument, "", 0);
    pthread_mutex_unlock(&turn);
    errno = error;
    return result;
}

// Runs `call`, which must not be one that writes data, as an operation on `path` if that is watched.
#define OPERATION(operation, path, argument, needs_space, call)      \
    const char *name = path;                                         \
    if (!name) return call;                                          \
    if (!begin(operation, name, needs_space)) return -1;             \
    return end(call, operation, name, argument)

int open64(const char *path, int flags, ...) {
    bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT || is_unnamed ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    bool is_new = flags & O_CREAT && access(path, F_OK) != 0;
    const char *operation = is_new ? "create" : flags & O_TRUNC ? "truncate" : "open";
    OPERATION(operation, watched(path), "0", is_new || is_unnamed, REAL(open64)(path, flags, mode));
}

int mkdir(const char *path, mode_t mode) {
    OPERATION("mkdir", watched(path), "", true, REAL(mkdir)(path, mode));
}

int rename(const char *from, const char *to) {
    OPERATION("rename", watched(from), watched(to), true, REAL(rename)(from, to));
}

int unlink(const char *path) {
    OPERATION("unlink", watched(path), "", false, REAL(unlink)(path));
}

int ftruncate64(int descriptor, off64_t length) {
    char path[PATH_MAX], argument[24];
    snprintf(argument, sizeof argument, "%lld", (long long)length);
    OPERATION("truncate", watched_descriptor(descriptor, path), argument, false,
              REAL(ftruncate64)(descriptor, length));
}

int fsync(int descriptor) {
    char path[PATH_MAX];
    OPERATION("sync", watched_descriptor(descriptor, path), "", false, 0);
}

int fdatasync(int descriptor) {
    return fsync(descriptor);
}

ssize_t read(int descriptor, void *data, size_t length) {
    char path[PATH_MAX];
    OPERATION("read", watched_descriptor(descriptor, path), "", false, REAL(read)(descriptor, data, length));
}

ssize_t pread64(int descriptor, void *data, size_t length, off64_t offset) {
    char path[PATH_MAX];
    OPERATION("read", watched_descriptor(descriptor, path), "", false,
              REAL(pread64)(descriptor, data, length, offset));
}

DIR *opendir(const char *path) {
    const char *name = watched(path);
    if (name && !begin("list", name, false)) return NULL;
    DIR *listing = REAL(opendir)(path);
    if (name) end(listing ? 0 : -1, "list", name, "");
    return listing;
}

static ssize_t end_write(ssize_t written, const char *path, const void *data, off64_t offset) {
    char argument[24];
    snprintf(argument, sizeof argument, "%lld", (long long)offset);
    if (written > 0) record("write", path, argument, data, written);
    pthread_mutex_unlock(&turn);
    return written;
}

// The write that fills the disk is a short one.
static size_t fitting(size_t length) {
    return until_full == 0 ? (length + 1) / 2 : length;
}

ssize_t pwrite64(int descriptor, const void *data, size_t length, off64_t offset) {
    char path[PATH_MAX];
    const char *name = watched_descriptor(descriptor, path);
    if (!name) return REAL(pwrite64)(descriptor, data, length, offset);
    if (!begin("write", name, true)) return -1;
    return end_write(REAL(pwrite64)(descriptor, data, fitting(length), offset), name, data, offset);
}

ssize_t write(int descriptor, const void *data, size_t length) {
    if (descriptor == STDOUT_FILENO) {
        pthread_mutex_lock(&turn);
        end(0, "answer", "", "");
    }
    char path[PATH_MAX];
    const char *name = watched_descriptor(descriptor, path);
    if (!name) return REAL(write)(descriptor, data, length);
    if (!begin("write", name, true)) return -1;
    ssize_t written = REAL(write)(descriptor, data, fitting(length));
    return end_write(written, name, data, lseek64(descriptor, 0, SEEK_CUR) - written);
}
