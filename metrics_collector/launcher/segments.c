/*
 * Writes the log in segments, and deletes the oldest to limit its size.
 * katib_collector/log_segments.py describes them, and tells when one is missing.
 */
#include "launcher.h"

int log_file = -1;
static long long segment_offset;

struct segment {
    int attempt;
    long long offset, size;
};

static char *segment_path(char path[PATH_MAX], int number, long long offset) {
    snprintf(path, PATH_MAX, offset ? "%s/attempt-%d.log.%lld" : "%s/attempt-%d.log", run_folder,
             number, offset);
    return path;
}

/* Returns the size of all attempts' segments, and finds the oldest that is not empty. */
static long long measure_segments(struct segment *oldest) {
    DIR *folder = opendir(run_folder);
    if (!folder) return -1;
    long long total = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct segment found = {0};
        struct stat status;
        int matched = 0;
        sscanf(entry->d_name, "attempt-%d.log%n.%lld", &found.attempt, &matched, &found.offset);
        if (!matched || fstatat(dirfd(folder), entry->d_name, &status, 0) < 0) continue;
        found.size = status.st_size;
        bool is_older = found.attempt == oldest->attempt ? found.offset < oldest->offset
                                                         : found.attempt < oldest->attempt;
        if (found.size > 0 && (total == 0 || is_older)) *oldest = found;
        total += found.size;
    }
    closedir(folder);
    return total;
}

static bool trim_segments(void) {
    struct segment oldest = {0};
    long long total;
    while ((total = measure_segments(&oldest)) > OLDER_SEGMENTS_BYTES) {
        char path[PATH_MAX];
        if (access(segment_path(path, oldest.attempt, oldest.offset + oldest.size), F_OK) < 0) {
            int end_of_log = create_file(path, 0644);
            if (end_of_log < 0) return false;
            close(end_of_log);
        }
        /* A name that only looks like a segment's would keep us here for ever. */
        bool is_gone = unlink(segment_path(path, oldest.attempt, oldest.offset)) == 0;
        if (!is_gone && measure_segments(&oldest) >= total) return false;
    }
    return total >= 0;
}

bool begin_segment(void) {
    char path[PATH_MAX];
    close_fd(&log_file);
    if (trim_segments()) log_file = create_file(segment_path(path, attempt, segment_offset), 0644);
    return log_file >= 0;
}

/* Begins the next segment if this one is full. Call between lines or frames. */
bool rotate_if_full(void) {
    off_t size = lseek(log_file, 0, SEEK_CUR);
    if (size < SEGMENT_BYTES) return true;
    segment_offset += size;
    return begin_segment();
}
