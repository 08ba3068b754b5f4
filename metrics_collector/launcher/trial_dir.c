/* The two small jobs in a pod whose KATIB_TRIAL_DIR a sidecar saves to S3. */
#include "launcher.h"

#include <glob.h>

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
 * `--open-files`: lists the files in a folder that the container is writing, each ended by a NUL.
 * As a preStop hook it runs just before SIGTERM, which would leave them half written.
 */
int list_open_files(const char *folder, const char *list) {
    char temp[PATH_MAX + 16], root[PATH_MAX], target[PATH_MAX];
    snprintf(temp, sizeof temp, "%s.%d", list, getpid());
    int out = realpath(folder, root) ? create_file(temp, 0644) : -1;
    if (out < 0) return EXIT_FAILURE;
    size_t prefix = strlen(root);
    glob_t found = {0};
    glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &found);
    bool is_whole = true;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        ssize_t length = readlink(found.gl_pathv[i], target, sizeof target - 1);
        if (length <= (ssize_t)prefix || memcmp(target, root, prefix) || target[prefix] != '/')
            continue;
        target[length] = '\0';
        if (overwrites(found.gl_pathv[i]))
            is_whole &= write_all(out, target + prefix + 1, (size_t)length - prefix);
    }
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
