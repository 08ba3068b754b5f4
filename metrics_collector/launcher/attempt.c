/* Writes the files that tell the sidecar when an attempt began and how it ended. */
#include "launcher.h"

const char *run_folder;
int attempt;

char *attempt_path(char path[PATH_MAX], const char *kind) {
    snprintf(path, PATH_MAX, "%s/attempt-%d.%s", run_folder, attempt, kind);
    return path;
}

static bool write_marker(const char *kind, long long value) {
    char temp[PATH_MAX], path[PATH_MAX];
    int fd = create_file(attempt_path(temp, "draft"), 0644);
    attempt_path(path, kind);
    return fd >= 0 && commit_file(fd, dprintf(fd, "%lld", value) > 0, temp, path);
}

void abandon_log(void) {
    const char *cause = strerror(errno);
    close_fd(&log_file);
    if (wait_writable(STDERR_FILENO, RUNTIME_MS))
        fprintf(stderr,
                "katib-launcher: cannot write the log of attempt %d in %s: %s. Training is not "
                "affected, but metrics cannot be read from its output.\n",
                attempt, run_folder, cause);
}

/* Records how the metrics file ends before the trainer starts, for file_baseline.py to read. */
static bool write_baseline(void) {
    const char *metrics_file = getenv("KATIB_METRICS_FILE");
    if (!metrics_file) return true;
    char temp[PATH_MAX], path[PATH_MAX], tail[4096];
    struct stat status;
    long long size = 0, modified = 0;
    ssize_t length = 0;
    bool is_regular = stat(metrics_file, &status) == 0 && S_ISREG(status.st_mode);
    int file = is_regular ? open(metrics_file, O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0) {
        size = status.st_size;
        modified = status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec;
        length = size < (long long)sizeof tail ? size : (ssize_t)sizeof tail;
        length = pread(file, tail, length, size - length);
        close(file);
    }
    int fd = length < 0 ? -1 : create_file(attempt_path(temp, "draft"), 0644);
    if (fd < 0) return false;
    bool is_whole =
        dprintf(fd, "%lld %lld\n", size, modified) > 0 && write(fd, tail, length) == length;
    return commit_file(fd, is_whole, temp, attempt_path(path, "baseline"));
}

/* Makes the event folder, which the trainer was given in place of one that it may expect. */
void make_event_folder(void) {
    const char *folder = getenv("KATIB_EVENT_FOLDER");
    char path[PATH_MAX];
    if (!folder || snprintf(path, sizeof path, "%s/", folder) >= PATH_MAX) return;
    for (char *end = path; (end = strchr(end + 1, '/')); *end = '/') {
        *end = '\0';
        mkdir(path, 0777);
    }
}

void begin_attempt(void) {
    char path[PATH_MAX];
    do attempt++;
    while (access(attempt_path(path, "start"), F_OK) == 0);
    if (!write_baseline() || !write_marker("start", micros(CLOCK_REALTIME)) || !begin_segment())
        abandon_log();
}

void end_attempt(int exit_code) {
    if (log_file >= 0 && !write_marker("exit", exit_code)) abandon_log();
}
