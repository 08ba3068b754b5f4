/* Tells which files in KATIB_TRIAL_DIR are being written, and holds a pod until they are saved. */
#include "launcher.h"

#include <glob.h>

/* Open files that grow by less than this in this time are logs, and no checkpoint. */
enum { LOG_BYTES = 100 * 1000 };
/* Tests make it longer. */
#ifndef LOG_MS
#define LOG_MS 1000
#endif

/* Whether the descriptor that /proc/PID/fd/N shows may write anywhere in its file. */
static bool overwrites(const char *descriptor) {
    int pid, fd;
    unsigned flags = O_RDONLY;
    char path[PATH_MAX];
    if (sscanf(descriptor, "/proc/%d/fd/%d", &pid, &fd) != 2) return false;
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", pid, fd);
    FILE *info = fopen(path, "r");
    if (!info) return false;
    bool is_read = fscanf(info, "pos: %*d flags: %o", &flags) == 1;
    fclose(info);
    /* A log that is cut off is whole up to there. */
    return is_read && (flags & O_ACCMODE) != O_RDONLY && !(flags & O_APPEND);
}

/*
 * Returns the size of the files below `root` that the container is writing, or -1 if there is none.
 * Unless `list` is negative, their names go there, and `is_whole` is cleared if one does not.
 */
static long long scan_open_files(const char *root, int list, bool *is_whole) {
    char target[PATH_MAX];
    size_t prefix = strlen(root);
    long long size = -1;
    glob_t found = {0};
    glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        ssize_t length = readlink(found.gl_pathv[i], target, sizeof target - 1);
        if (length <= (ssize_t)prefix || memcmp(target, root, prefix) || target[prefix] != '/')
            continue;
        if (!overwrites(found.gl_pathv[i])) continue;
        target[length] = '\0';
        struct stat status;
        size = (size < 0 ? 0 : size) + (stat(found.gl_pathv[i], &status) ? 0 : status.st_size);
        if (list >= 0) *is_whole &= write_all(list, target + prefix + 1, (size_t)length - prefix);
    }
    globfree(&found);
    return size;
}

/*
 * Whether SIGTERM should wait, as a trainer that may be paused is writing a checkpoint. Call it
 * again every few milliseconds. katib_controller/local/checkpoint_writes.py has the same rule.
 */
bool is_amid_checkpoint(void) {
    static long long give_up, taken_for_logs, last_size;
    static bool was_writing;
    const char *folder = getenv("KATIB_TRIAL_DIR");
    const char *seconds = getenv("KATIB_CHECKPOINT_GRACE_SECONDS");
    char root[PATH_MAX];
    if (!folder || !seconds || !realpath(folder, root)) return false;
    long long size = scan_open_files(root, -1, NULL);
    if (!give_up || llabs(size - last_size) >= LOG_BYTES) {
        give_up = give_up ? give_up : deadline_in(0) + 1000LL * atoi(seconds);
        taken_for_logs = deadline_in(LOG_MS);
        last_size = size;
    }
    /* One more look, as a checkpoint may be several files. */
    bool is_busy = size >= 0 || was_writing;
    was_writing = size >= 0;
    return is_busy && ms_until(taken_for_logs) > 0 && ms_until(give_up) > 0;
}

/*
 * `--open-files`: lists the files in a folder that the container is writing, each ended by a NUL.
 * As a preStop hook it runs just before SIGTERM, which would leave them half written.
 */
int list_open_files(const char *folder, const char *list) {
    char temp[PATH_MAX + 16], root[PATH_MAX];
    snprintf(temp, sizeof temp, "%s.%d", list, getpid());
    int out = realpath(folder, root) ? create_file(temp, 0644) : -1;
    if (out < 0) return EXIT_FAILURE;
    bool is_whole = true;
    scan_open_files(root, out, &is_whole);
    return commit_file(out, is_whole, temp, list) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/*
 * `--hold`: keeps the pod alive until the sidecar's receipt is there, and copies that to the
 * termination message. It exits 0 on SIGTERM too, so that only the trainer decides the pod's phase.
 */
int hold(const char *receipt, const char *message) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    int from;
    while ((from = open(receipt, O_RDONLY)) < 0)
        if (sigtimedwait(&stop, NULL, &(struct timespec){.tv_nsec = 100000000}) == SIGTERM)
            return EXIT_SUCCESS;
    int to = open(message, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    return to >= 0 && copy_file(from, to) ? EXIT_SUCCESS : EXIT_FAILURE;
}
