/*
 * `--inherit`: copies a parent trial's checkpoints to a temporary folder and renames that, so the
 * destination is whole or empty at every moment, whichever replicas race to fill it.
 */
#include "launcher.h"

static char source_root[PATH_MAX], temp_root[PATH_MAX];
/* The entry that is being copied, for the message if that fails. */
static char current_entry[PATH_MAX];

static bool has_entries(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return false;
    struct dirent *entry;
    do entry = readdir(folder);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    closedir(folder);
    return entry != NULL;
}

/* Sets `to` to the path in the temporary folder for an entry of the source. */
static bool temp_path(char to[PATH_MAX], const char *from) {
    snprintf(current_entry, sizeof current_entry, "%s", from);
    errno = ENAMETOOLONG;
    return snprintf(to, PATH_MAX, "%s%s", temp_root, from + strlen(source_root)) < PATH_MAX;
}

static bool copy_contents(const char *from, const char *to) {
    int source = open(from, O_RDONLY | O_NOFOLLOW);
    int copy = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL, 0600);
    /* Otherwise a node that crashes could leave a whole tree of empty files. */
    bool is_whole = copy >= 0 && copy_file(source, copy) && (fsync(copy) == 0 || errno == EINVAL);
    int cause = errno;
    close_fd(&source);
    if (copy >= 0 && close(copy) < 0 && is_whole) return false;
    errno = cause;
    return is_whole;
}

/* Copies a file, folder or link. Sockets, pipes and devices hold no checkpoint. */
static int copy_entry(const char *from, const struct stat *status, int kind, struct FTW *ftw) {
    char to[PATH_MAX], target[PATH_MAX] = "";
    if (!temp_path(to, from)) return -1;
    errno = EACCES;
    if (kind == FTW_DNR || kind == FTW_NS) return -1;
    if (kind == FTW_D) return ftw->level == 0 ? 0 : mkdir(to, 0700);
    if (kind == FTW_SL)
        return readlink(from, target, sizeof target - 1) < 0 ? -1 : symlink(target, to);
    return !S_ISREG(status->st_mode) || copy_contents(from, to) ? 0 : -1;
}

/* Copies the mode and times. Errors are ignored, as some shared file systems have neither. */
static int copy_attributes(const char *from, const struct stat *status, int kind, struct FTW *ftw) {
    (void)ftw;
    char to[PATH_MAX];
    if (!temp_path(to, from)) return -1;
    if (kind != FTW_SL) chmod(to, status->st_mode & 07777);
    struct timespec times[] = {status->st_atim, status->st_mtim};
    utimensat(AT_FDCWD, to, times, AT_SYMLINK_NOFOLLOW);
    return 0;
}

static int unlock_entry(const char *path, const struct stat *status, int kind, struct FTW *ftw) {
    (void)status, (void)ftw;
    if (kind == FTW_D || kind == FTW_DNR) chmod(path, 0700);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *ftw) {
    (void)status, (void)kind, (void)ftw;
    remove(path);
    return 0;
}

static int cannot_inherit(const char *action, const char *path, int cause) {
    const char *hint = "";
    if (cause == ENOSPC || cause == EDQUOT) hint = " (the volume of checkpoints needs more room)";
    fprintf(stderr, "katib-launcher: cannot %s %s: %s%s\n", action, path, strerror(cause), hint);
    return EXIT_FAILURE;
}

int inherit(const char *source, char *destination) {
    enum { OPEN_FOLDERS = 32 };
    for (size_t end = strlen(destination); end > 1 && destination[end - 1] == '/';)
        destination[--end] = '\0';
    if (has_entries(destination)) return EXIT_SUCCESS;

    DIR *folder = realpath(source, source_root) ? opendir(source_root) : NULL;
    if (!folder) return cannot_inherit("read the parent trial's checkpoints in", source, errno);
    closedir(folder);
    errno = ENAMETOOLONG;
    if (snprintf(temp_root, PATH_MAX, "%s.draft-XXXXXX", destination) >= PATH_MAX ||
        !mkdtemp(temp_root))
        return cannot_inherit("make a folder beside", destination, errno);

    /* Attributes come last: a folder may be read-only, and adding to it changes its time. */
    bool is_whole = nftw(source_root, copy_entry, OPEN_FOLDERS, FTW_PHYS) == 0 &&
                    nftw(source_root, copy_attributes, OPEN_FOLDERS, FTW_PHYS | FTW_DEPTH) == 0;
    if (is_whole && rename(temp_root, destination) == 0) return EXIT_SUCCESS;

    int cause = errno;
    nftw(temp_root, unlock_entry, OPEN_FOLDERS, FTW_PHYS);
    nftw(temp_root, remove_entry, OPEN_FOLDERS, FTW_PHYS | FTW_DEPTH);
    if (has_entries(destination)) return EXIT_SUCCESS;
    if (is_whole) return cannot_inherit("put the checkpoints in", destination, cause);
    return cannot_inherit("copy the checkpoint", current_entry, cause);
}
