/* Deadlines, and writing files whole or not at all. */
#include "launcher.h"

long long micros(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

long long deadline_in(int ms) { return micros(CLOCK_MONOTONIC) / 1000 + ms; }

int ms_until(long long deadline) {
    long long left = deadline - deadline_in(0);
    return left > 0 ? (int)left : 0;
}

/* Waits up to `ms` until a write would not block. True also when it would fail at once. */
bool wait_writable(int fd, int ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, ms) > 0;
}

void close_fd(int *fd) {
    if (*fd >= 0) close(*fd);
    *fd = -1;
}

bool write_all(int fd, const char *data, size_t length) {
    while (length > 0) {
        ssize_t written = write(fd, data, length);
        if (written < 0) return false;
        data += written;
        length -= (size_t)written;
    }
    return true;
}

bool copy_file(int from, int to) {
    static char buffer[BUFFER_BYTES];
    ssize_t length;
    for (off_t at = 0; (length = pread(from, buffer, sizeof buffer, at)) > 0; at += length)
        if (!write_all(to, buffer, (size_t)length)) return false;
    return length == 0;
}

/* Creates a file with exactly this mode. The umask is the trainer's, and stays as it is. */
int create_file(const char *path, mode_t mode) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    if (fd >= 0 && fchmod(fd, mode) < 0) close_fd(&fd);
    return fd;
}

/* Closes a temporary file, and renames it into place if it is complete. Keeps errno on failure. */
bool commit_file(int fd, bool complete, const char *temp, const char *path) {
    if (close(fd) == 0 && complete && rename(temp, path) == 0) return true;
    int cause = errno;
    unlink(temp);
    errno = cause;
    return false;
}
