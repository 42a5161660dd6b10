// Preloaded into warchain, this gives it a wrong clock that can be changed while it runs.
//
// CLOCK_FILE names a file of two native 64-bit integers:
// - the seconds that are added to the time of day;
// - the seconds that pass at once whenever the chain's thread has waited in vain. That hurries it through
//   the timeouts of failing rounds, and leaves the network's timeouts as they are.
// If CLOCK_STOPPED is set, the first is instead the time of day, which stands still.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) \
    static __typeof__(name) *real; \
    if (!real) real = dlsym(RTLD_NEXT, #name)

static const volatile struct settings { int64_t error, skip; } *settings;
static int is_stopped;
static __thread int is_chain_thread;
static __thread int64_t skipped;

__attribute__((constructor)) static void map_settings(void) {
    int file = open(getenv("CLOCK_FILE"), O_RDONLY);
    settings = mmap(NULL, sizeof *settings, PROT_READ, MAP_SHARED, file, 0);
    if (settings == MAP_FAILED) abort();
    close(file);
    is_stopped = getenv("CLOCK_STOPPED") != NULL;
}

int open64(const char *path, int flags, ...) {
    REAL(open64);
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (strstr(path, "/signing/") && (flags & O_ACCMODE) != O_RDONLY) is_chain_thread = 1;
    return real(path, flags, mode);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    REAL(clock_gettime);
    int outcome = real(clock, time);
    if (clock == CLOCK_REALTIME && is_stopped) *time = (struct timespec){0};
    if (clock == CLOCK_REALTIME && settings) time->tv_sec += settings->error;
    if (clock == CLOCK_MONOTONIC) time->tv_sec += skipped;
    return outcome;
}

// Rust waits on a futex until a moment of the monotonic clock, which the kernel must be given unskipped.
long syscall(long number, ...) {
    REAL(syscall);
    long given[6];
    va_list rest;
    va_start(rest, number);
    for (int at = 0; at < 6; at++) given[at] = va_arg(rest, long);
    va_end(rest);
    struct timespec until;
    int has_deadline = is_chain_thread && number == SYS_futex &&
                       (given[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET && given[3];
    if (has_deadline) {
        until = *(struct timespec *)given[3];
        until.tv_sec -= skipped;
        given[3] = (long)&until;
    }
    long outcome = real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
    if (has_deadline && outcome < 0 && errno == ETIMEDOUT) skipped += settings->skip;
    return outcome;
}
