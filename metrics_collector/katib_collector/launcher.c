/*
 * Starts a trainer and keeps a copy of its output for the sidecar.
 *
 *     katib-launcher --install DEST
 *     katib-launcher --inherit SRC DST
 *     launcher RUN_FOLDER -- COMMAND...
 *
 * It runs in the user's image, which may have no shell and no C library, so it is linked
 * statically. katib_api/jobs/pod_layout.py names the files that it writes. Three rules shape it:
 * trouble with the log or with the container's streams never stops training, the log's room is
 * limited whatever the sidecar does, and the exit marker appears only if all of it was written.
 */
#define _GNU_SOURCE
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 64 * 1024,
    /* After the trainer's exit, a child of it (`tee`, say) may add this much, for this long. */
    LATE_BYTES = 1024 * 1024,
    LATE_MS = 1000,
    /* How long the container runtime gets to read the last output. */
    RUNTIME_MS = 3000,
    /* How long a sidecar gets to read to the end. The kubelet's third restart takes 40 s. */
    SIDECAR_MS = 60 * 1000,
};

/* Tests make it smaller. */
#ifndef MEBIBYTE
#define MEBIBYTE (1024 * 1024)
#endif

/* The older segments, the newest with its last line, and two unfinished lines stay under 256. */
enum {
    OLDER_SEGMENTS_BYTES = 192 * MEBIBYTE,
    SEGMENT_BYTES = 4 * MEBIBYTE,
    LONGEST_LINE_BYTES = 16 * MEBIBYTE,
};

enum { EXIT_USAGE = 2, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

/* The trainer's stdout or stderr. A descriptor is -1 when it is not open. */
struct stream {
    int source; /* the pipe from the trainer */
    int own;    /* the container's stream of the same kind */
    /* The last read. `own` has had the first `echoed` bytes of it. */
    char chunk[BUFFER_BYTES];
    size_t chunk_length, echoed;
    /* The unfinished line: its start in the `overflow` file if it is long, the rest in `line`. */
    int overflow;
    char line[BUFFER_BYTES];
    size_t line_length;
    /* Bytes left to read of what the pipe held at the trainer's exit; negative once past it. */
    long long owed;
};

static struct stream streams[2];
static const char *run_folder;
static int attempt;
static int log_file = -1; /* -1 once the log is known to be incomplete */
static long long segment_offset;

/* Time and files */

static long long micros(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static long long deadline_in(int ms) { return micros(CLOCK_MONOTONIC) / 1000 + ms; }

static int ms_until(long long deadline) {
    long long left = deadline - deadline_in(0);
    return left > 0 ? (int)left : 0;
}

/* True also when a write would fail at once. */
static bool write_would_return(int fd, int ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, ms) > 0;
}

static void close_and_forget(int *fd) {
    if (*fd >= 0) close(*fd);
    *fd = -1;
}

static bool write_all(int fd, const char *data, size_t length) {
    while (length > 0) {
        ssize_t written = write(fd, data, length);
        if (written < 0) return false;
        data += written;
        length -= (size_t)written;
    }
    return true;
}

static bool copy_file(int from, int to) {
    static char buffer[BUFFER_BYTES];
    ssize_t length;
    for (off_t at = 0; (length = pread(from, buffer, sizeof buffer, at)) > 0; at += length)
        if (!write_all(to, buffer, (size_t)length)) return false;
    return length == 0;
}

/* The mode is set afterwards, because the umask is the trainer's and stays as it is. */
static int create_file(const char *path, mode_t mode) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    if (fd >= 0 && fchmod(fd, mode) < 0) close_and_forget(&fd);
    return fd;
}

/* Closes a draft, and renames it into place if it is complete. Keeps errno on failure. */
static bool publish(int fd, bool complete, const char *draft, const char *path) {
    if (close(fd) == 0 && complete && rename(draft, path) == 0) return true;
    int cause = errno;
    unlink(draft);
    errno = cause;
    return false;
}

static int install(const char *destination) {
    char draft[PATH_MAX + 16];
    snprintf(draft, sizeof draft, "%s.%d", destination, getpid());
    int self = open("/proc/self/exe", O_RDONLY);
    int copy = self < 0 ? -1 : create_file(draft, 0755);
    if (copy >= 0 && publish(copy, copy_file(self, copy), draft, destination)) return EXIT_SUCCESS;
    fprintf(stderr, "katib-launcher: cannot install to %s: %m\n", destination);
    return EXIT_FAILURE;
}

/* Inheriting a parent trial's checkpoints */

static char inherit_source[PATH_MAX], inherit_draft[PATH_MAX];
/* The entry that is being copied, for the message if that fails. */
static char inherit_entry[PATH_MAX];

static bool has_entries(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return false;
    struct dirent *entry;
    do entry = readdir(folder);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    closedir(folder);
    return entry != NULL;
}

/* Where an entry of the source goes. */
static bool draft_path(char to[PATH_MAX], const char *from) {
    snprintf(inherit_entry, sizeof inherit_entry, "%s", from);
    errno = ENAMETOOLONG;
    return snprintf(to, PATH_MAX, "%s%s", inherit_draft, from + strlen(inherit_source)) < PATH_MAX;
}

static bool copy_contents(const char *from, const char *to) {
    int source = open(from, O_RDONLY | O_NOFOLLOW);
    int copy = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL, 0600);
    /* Otherwise a node that crashes could leave a whole tree of empty files. */
    bool is_whole = copy >= 0 && copy_file(source, copy) && (fsync(copy) == 0 || errno == EINVAL);
    int cause = errno;
    close_and_forget(&source);
    if (copy >= 0 && close(copy) < 0 && is_whole) return false;
    errno = cause;
    return is_whole;
}

/* Sockets, pipes and devices hold no checkpoint, and are left out. */
static int copy_entry(const char *from, const struct stat *status, int kind, struct FTW *place) {
    char to[PATH_MAX], target[PATH_MAX] = "";
    if (!draft_path(to, from)) return -1;
    errno = EACCES;
    if (kind == FTW_DNR || kind == FTW_NS) return -1;
    if (kind == FTW_D) return place->level == 0 ? 0 : mkdir(to, 0700);
    if (kind == FTW_SL)
        return readlink(from, target, sizeof target - 1) < 0 ? -1 : symlink(target, to);
    return !S_ISREG(status->st_mode) || copy_contents(from, to) ? 0 : -1;
}

/* Some shared file systems have no modes or times to set, and the contents are what matters. */
static int copy_attributes(const char *from, const struct stat *status, int kind, struct FTW *at) {
    (void)at;
    char to[PATH_MAX];
    if (!draft_path(to, from)) return -1;
    if (kind != FTW_SL) chmod(to, status->st_mode & 07777);
    struct timespec times[] = {status->st_atim, status->st_mtim};
    utimensat(AT_FDCWD, to, times, AT_SYMLINK_NOFOLLOW);
    return 0;
}

static int unlock_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)place;
    if (kind == FTW_D || kind == FTW_DNR) chmod(path, 0700);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

static int cannot_inherit(const char *action, const char *path, int cause) {
    const char *hint = "";
    if (cause == ENOSPC || cause == EDQUOT) hint = " (the volume of checkpoints needs more room)";
    fprintf(stderr, "katib-launcher: cannot %s %s: %s%s\n", action, path, strerror(cause), hint);
    return EXIT_FAILURE;
}

/* The destination is whole or empty at every moment, whichever replicas race to fill it. */
static int inherit(const char *source, char *destination) {
    enum { OPEN_FOLDERS = 32 };
    for (size_t end = strlen(destination); end > 1 && destination[end - 1] == '/';)
        destination[--end] = '\0';
    if (has_entries(destination)) return EXIT_SUCCESS;

    DIR *folder = realpath(source, inherit_source) ? opendir(inherit_source) : NULL;
    if (!folder) return cannot_inherit("read the parent trial's checkpoints in", source, errno);
    closedir(folder);
    errno = ENAMETOOLONG;
    if (snprintf(inherit_draft, PATH_MAX, "%s.draft-XXXXXX", destination) >= PATH_MAX ||
        !mkdtemp(inherit_draft))
        return cannot_inherit("make a folder beside", destination, errno);

    /* Attributes come last: a folder may be read-only, and adding to it changes its time. */
    bool is_whole = nftw(inherit_source, copy_entry, OPEN_FOLDERS, FTW_PHYS) == 0 &&
                    nftw(inherit_source, copy_attributes, OPEN_FOLDERS, FTW_PHYS | FTW_DEPTH) == 0;
    if (is_whole && rename(inherit_draft, destination) == 0) return EXIT_SUCCESS;

    int cause = errno;
    nftw(inherit_draft, unlock_entry, OPEN_FOLDERS, FTW_PHYS);
    nftw(inherit_draft, remove_entry, OPEN_FOLDERS, FTW_PHYS | FTW_DEPTH);
    if (has_entries(destination)) return EXIT_SUCCESS;
    if (is_whole) return cannot_inherit("put the checkpoints in", destination, cause);
    return cannot_inherit("copy the checkpoint", inherit_entry, cause);
}

/* The attempt's files */

static char *attempt_path(char path[PATH_MAX], const char *kind) {
    snprintf(path, PATH_MAX, "%s/attempt-%d.%s", run_folder, attempt, kind);
    return path;
}

static bool write_marker(const char *kind, long long value) {
    char draft[PATH_MAX], path[PATH_MAX];
    int fd = create_file(attempt_path(draft, "draft"), 0644);
    return fd >= 0 && publish(fd, dprintf(fd, "%lld", value) > 0, draft, attempt_path(path, kind));
}

static void abandon_log(void) {
    const char *cause = strerror(errno);
    close_and_forget(&log_file);
    if (write_would_return(STDERR_FILENO, RUNTIME_MS))
        fprintf(stderr,
                "katib-launcher: cannot write the log of attempt %d in %s: %s. Training is not "
                "affected, but metrics cannot be read from its output.\n",
                attempt, run_folder, cause);
}

/* How the metrics file ends before the trainer starts. katib_api/metrics/file_baseline.py reads this. */
static bool write_baseline(void) {
    const char *metrics_file = getenv("KATIB_METRICS_FILE");
    if (!metrics_file) return true;
    char draft[PATH_MAX], path[PATH_MAX], tail[4096];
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
    int fd = length < 0 ? -1 : create_file(attempt_path(draft, "draft"), 0644);
    if (fd < 0) return false;
    bool is_whole =
        dprintf(fd, "%lld %lld\n", size, modified) > 0 && write(fd, tail, length) == length;
    return publish(fd, is_whole, draft, attempt_path(path, "baseline"));
}

/* The trainer was given this folder in place of one that it may expect to exist. */
static void make_event_folder(void) {
    const char *folder = getenv("KATIB_EVENT_FOLDER");
    char path[PATH_MAX];
    if (!folder || snprintf(path, sizeof path, "%s/", folder) >= PATH_MAX) return;
    for (char *end = path; (end = strchr(end + 1, '/')); *end = '/') {
        *end = '\0';
        mkdir(path, 0777);
    }
}

/* metrics_collector/katib_collector/log_segments.py describes the segments, and tells when one is missing. */

struct segment {
    int attempt;
    long long offset, size;
};

static char *segment_path(char path[PATH_MAX], int number, long long offset) {
    snprintf(path, PATH_MAX, offset ? "%s/attempt-%d.log.%lld" : "%s/attempt-%d.log", run_folder,
             number, offset);
    return path;
}

/* Gives the size of all attempts' segments, and finds the oldest that is not empty. */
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

static bool make_room(void) {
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

static bool begin_segment(void) {
    char path[PATH_MAX];
    close_and_forget(&log_file);
    if (make_room()) log_file = create_file(segment_path(path, attempt, segment_offset), 0644);
    return log_file >= 0;
}

/* Call between lines or drawings. */
static bool leave_full_segment(void) {
    off_t size = lseek(log_file, 0, SEEK_CUR);
    if (size < SEGMENT_BYTES) return true;
    segment_offset += size;
    return begin_segment();
}

static void begin_attempt(void) {
    char path[PATH_MAX];
    do attempt++;
    while (access(attempt_path(path, "start"), F_OK) == 0);
    if (!write_baseline() || !write_marker("start", micros(CLOCK_REALTIME)) || !begin_segment())
        abandon_log();
}

static void end_attempt(int exit_code) {
    if (log_file >= 0 && !write_marker("exit", exit_code)) abandon_log();
}

/*
 * The log gets whole lines and whole drawings only, so one stream never splits a number of the
 * other. A drawing goes in once the next has begun to replace it. It keeps its `\r`, so whatever
 * comes next in the log replaces it too, and it is never taken for a progress bar's last drawing.
 */

/* The stream whose replaced drawing ends the log, if one does. */
static const struct stream *last_drawer;

/* Logs the unfinished line up to `end` in `line`. */
static bool release(struct stream *stream, size_t end) {
    if (!leave_full_segment()) return false;
    if (stream->overflow >= 0 && !copy_file(stream->overflow, log_file)) return false;
    if (!write_all(log_file, stream->line, end)) return false;
    close_and_forget(&stream->overflow);
    stream->line_length -= end;
    memmove(stream->line, stream->line + end, stream->line_length);
    last_drawer = NULL;
    return true;
}

/* Where the last visible drawing in the text begins, or -1 if nothing in it is visible. */
static ssize_t last_drawing(const char *text, size_t length) {
    ssize_t first_column = 0, start = -1;
    bool in_escape = false;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte == '\r' || (in_escape && byte == 'G' && strchr("[01", text[i - 1])))
            first_column = (ssize_t)i + 1;
        else if (!in_escape && byte > ' ') start = first_column;
        in_escape = byte == '\033' || (in_escape && !isalpha(byte));
    }
    return start;
}

/* Whether the unfinished line shows anything before `end` in `line`. */
static bool shows_text(const struct stream *stream, size_t end) {
    return stream->overflow >= 0 || last_drawing(stream->line, end) >= 0;
}

static bool release_replaced_drawings(struct stream *stream) {
    size_t length = stream->line_length;
    if (!memchr(stream->line, '\r', length) && !memchr(stream->line, '\033', length)) return true;
    ssize_t start = last_drawing(stream->line, length);
    if (start <= 0 || !shows_text(stream, (size_t)start)) return true;
    if (!release(stream, (size_t)start)) return false;
    last_drawer = stream;
    return true;
}

/*
 * Gives how much of the data to leave out: the blank lines that would follow the other stream's
 * drawing. They would replace nothing, and so leave it standing as the last.
 */
static size_t skip_blank_lines(struct stream *stream, const char *data, size_t length) {
    if (!last_drawer || last_drawer == stream) return 0;
    const char *line = data, *end;
    while ((end = memchr(line, '\n', length - (size_t)(line - data))) &&
           !shows_text(stream, stream->line_length) &&
           last_drawing(line, (size_t)(end - line)) < 0) {
        stream->line_length = 0;
        line = end + 1;
    }
    return (size_t)(line - data);
}

/* The last place that is inside no number, and not between a name and its value. */
static size_t end_of_last_item(const char *text, size_t length) {
    for (size_t i = length - 2; i > 0; i--) {
        bool separates = text[i] == ',' ? !isdigit((unsigned char)text[i + 1])
                                        : text[i] && strchr(" \t;|", text[i]);
        if (separates && !strchr("=: \t", text[i - 1]) && !strchr("=: \t", text[i + 1]))
            return i + 1;
    }
    return length;
}

static bool break_line(struct stream *stream) {
    size_t end = end_of_last_item(stream->line, stream->line_length);
    return release(stream, end) && write_all(log_file, "\n", 1);
}

/* Makes room in `line`, which is full. */
static bool spill(struct stream *stream) {
    off_t held = stream->overflow < 0 ? 0 : lseek(stream->overflow, 0, SEEK_CUR);
    if (held >= LONGEST_LINE_BYTES) return break_line(stream);
    if (stream->overflow < 0) {
        char path[PATH_MAX];
        stream->overflow = mkostemp(attempt_path(path, "held-XXXXXX"), O_CLOEXEC);
        if (stream->overflow < 0) return false;
        unlink(path);
    }
    if (!write_all(stream->overflow, stream->line, stream->line_length)) return false;
    stream->line_length = 0;
    return true;
}

static bool hold(struct stream *stream, const char *data, size_t length) {
    while (length > 0) {
        if (stream->line_length == sizeof stream->line && !spill(stream)) return false;
        size_t room = sizeof stream->line - stream->line_length;
        size_t part = length < room ? length : room;
        memcpy(stream->line + stream->line_length, data, part);
        stream->line_length += part;
        data += part;
        length -= part;
        if (!release_replaced_drawings(stream)) return false;
    }
    return true;
}

static void log_output(struct stream *stream, const char *data, size_t length) {
    if (log_file < 0) return;
    size_t skipped = skip_blank_lines(stream, data, length);
    data += skipped;
    length -= skipped;
    const char *last_newline = memrchr(data, '\n', length);
    size_t whole = last_newline ? (size_t)(last_newline - data) + 1 : 0;
    bool written =
        whole == 0 || (release(stream, stream->line_length) && write_all(log_file, data, whole));
    if (written && hold(stream, data + whole, length - whole)) return;
    abandon_log();
    for (int i = 0; i < 2; i++) close_and_forget(&streams[i].overflow);
}

/* Copying output */

/* Reads the next chunk, in place of the last. */
static void take(struct stream *stream) {
    ssize_t length = read(stream->source, stream->chunk, sizeof stream->chunk);
    if (length <= 0) {
        close_and_forget(&stream->source);
        return;
    }
    stream->chunk_length = (size_t)length;
    stream->echoed = 0;
    stream->owed -= length;
    log_output(stream, stream->chunk, stream->chunk_length);
}

static bool echo_is_pending(const struct stream *stream) {
    return stream->own >= 0 && stream->echoed < stream->chunk_length;
}

/* A pipe with any room takes PIPE_BUF bytes at once, so this never waits past the deadline. */
static void echo(struct stream *stream, long long deadline) {
    while (echo_is_pending(stream) && write_would_return(stream->own, ms_until(deadline))) {
        size_t left = stream->chunk_length - stream->echoed;
        ssize_t written =
            write(stream->own, stream->chunk + stream->echoed, left < PIPE_BUF ? left : PIPE_BUF);
        if (written < 0 && errno == EAGAIN) return;
        if (written < 0) stream->own = -1;
        else stream->echoed += (size_t)written;
    }
}

/* A slow runtime holds the trainer back, as it would without the launcher. */
static struct pollfd next_event(const struct stream *stream) {
    if (echo_is_pending(stream)) return (struct pollfd){.fd = stream->own, .events = POLLOUT};
    return (struct pollfd){.fd = stream->source, .events = POLLIN};
}

/* Reads all that the trainer wrote, however long a child of it keeps the pipes open. */
static void drain(long long runtime_deadline) {
    long long late_deadline = deadline_in(LATE_MS);
    for (int i = 0; i < 2; i++) {
        int pending = 0;
        ioctl(streams[i].source, FIONREAD, &pending);
        streams[i].owed = pending;
    }
    for (;;) {
        struct pollfd events[2];
        for (int i = 0; i < 2; i++) {
            int source = streams[i].owed > -LATE_BYTES ? streams[i].source : -1;
            events[i] = (struct pollfd){.fd = source, .events = POLLIN};
        }
        if (events[0].fd < 0 && events[1].fd < 0) return;
        if (poll(events, 2, ms_until(late_deadline)) == 0) return;
        for (int i = 0; i < 2; i++) {
            if (!events[i].revents) continue;
            echo(&streams[i], runtime_deadline);
            take(&streams[i]);
        }
    }
}

/* A line that a child is still writing is left out: `loss=0.12` may be half of `loss=0.1234`. */
static bool has_last_line(const struct stream *stream) {
    bool still_written = stream->source >= 0 && stream->owed < 0;
    return stream->line_length > 0 && !still_written;
}

/*
 * The log's last line stays without a newline, which tells the sidecar to distrust it if the
 * trainer was killed. Only one line can be last, so after a kill stderr's gives way to stdout's.
 */
static void log_last_lines(bool killed) {
    struct stream *out = &streams[0], *err = &streams[1];
    if (has_last_line(out) && has_last_line(err) && !killed) log_output(err, "\n", 1);
    struct stream *last = has_last_line(out) ? out : err;
    if (log_file >= 0 && has_last_line(last) && !release(last, last->line_length)) abandon_log();
}

/* Runtimes can lose what is still in the pipe when the container ends. */
static void wait_until_read(int own, long long deadline) {
    struct stat file;
    if (fstat(own, &file) < 0 || !S_ISFIFO(file.st_mode)) return;
    int unread;
    while (ioctl(own, FIONREAD, &unread) == 0 && unread > 0 && ms_until(deadline) > 0) {
        bool reader_is_gone = poll(&(struct pollfd){.fd = own}, 1, 2) > 0;
        if (reader_is_gone) return;
    }
}

static void finish_output(int exit_code) {
    long long deadline = deadline_in(RUNTIME_MS);
    drain(deadline);
    log_last_lines(exit_code > EXIT_SIGNALLED);
    for (int i = 0; i < 2; i++) echo(&streams[i], deadline);
    for (int i = 0; i < 2; i++) wait_until_read(streams[i].own, deadline);
}

/* The trainer */

/* Unlike execvp, this never hands a file to /bin/sh. It returns only on failure, as an errno. */
static int execute(char **command) {
    if (!*command[0] || strchr(command[0], '/')) {
        execv(command[0], command);
        return errno;
    }
    const char *folder = getenv("PATH");
    if (!folder) folder = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    for (int cause = ENOENT;; folder++) {
        char path[PATH_MAX];
        int length = (int)strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", command[0]);
        execv(path, command);
        if (errno == EACCES) cause = EACCES;
        else if (errno != ENOENT && errno != ENOTDIR) return errno;
        folder += length;
        if (!*folder) return cause;
    }
}

static _Noreturn void cannot_run(const char *program, int cause) {
    const char *hint = "";
    if (cause == ENOENT) hint = " (the image lacks it, or the interpreter that it names)";
    if (cause == ENOEXEC) hint = " (it is built for another CPU, or is a script with no #! line)";
    fprintf(stderr, "katib-launcher: cannot run \"%s\": %s%s\n", program, strerror(cause), hint);
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static pid_t start_trainer(char **command, const sigset_t *original_mask) {
    int out[2], err[2];
    if (pipe2(out, O_CLOEXEC) < 0 || pipe2(err, O_CLOEXEC) < 0) cannot_run(command[0], errno);
    /* While SIGCHLD is ignored, the kernel discards exit codes. */
    sighandler_t original_sigchld = signal(SIGCHLD, SIG_DFL);
    pid_t trainer = fork();
    if (trainer < 0) cannot_run(command[0], errno);
    if (trainer == 0) {
        dup2(out[1], STDOUT_FILENO);
        dup2(err[1], STDERR_FILENO);
        signal(SIGCHLD, original_sigchld);
        sigprocmask(SIG_SETMASK, original_mask, NULL);
        cannot_run(command[0], execute(command));
    }
    close(out[1]);
    close(err[1]);
    streams[0] = (struct stream){.source = out[0], .own = STDOUT_FILENO, .overflow = -1};
    streams[1] = (struct stream){.source = err[0], .own = STDERR_FILENO, .overflow = -1};
    return trainer;
}

/* Reaps orphans too, which come to PID 1. Gives the trainer's exit code, or -1 while it runs. */
static int reap(pid_t trainer) {
    int exit_code = -1, status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;)
        if (child == trainer)
            exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
    return exit_code;
}

static bool is_for_trainer(const struct signalfd_siginfo *info) {
    /* Our own failed writes raise SIGPIPE and SIGXFSZ, and a terminal signals the whole group. */
    bool from_us = info->ssi_pid == (unsigned)getpid();
    bool from_terminal = info->ssi_code == SI_KERNEL && info->ssi_signo != SIGHUP;
    return !from_us && !from_terminal;
}

static bool was_told_to_stop;

/* Copies output and forwards signals until the trainer exits, and gives its exit code. */
static int supervise(pid_t trainer, int signals) {
    for (;;) {
        struct pollfd events[] = {
            next_event(&streams[0]), next_event(&streams[1]), {.fd = signals, .events = POLLIN}};
        if (poll(events, 3, -1) < 0) continue;
        for (int i = 0; i < 2; i++) {
            if (!events[i].revents) continue;
            if (!echo_is_pending(&streams[i])) take(&streams[i]);
            echo(&streams[i], 0);
        }
        struct signalfd_siginfo info;
        if (!events[2].revents || read(signals, &info, sizeof info) != sizeof info) continue;
        if (info.ssi_signo == SIGCHLD) {
            int exit_code = reap(trainer);
            if (exit_code >= 0) return exit_code;
        } else if (is_for_trainer(&info)) {
            was_told_to_stop |= info.ssi_signo == SIGTERM;
            kill(trainer, (int)info.ssi_signo);
        }
    }
}

/* The kubelet restarts a sidecar only while this container runs, and then the result is lost. */
static void wait_for_sidecar(int signals) {
    char path[PATH_MAX];
    /* It is installed there only in a pod with a sidecar, which may not even have started yet. */
    snprintf(path, sizeof path, "%s/launcher", run_folder);
    if (log_file < 0 || was_told_to_stop || access(path, F_OK) < 0) return;
    attempt_path(path, "summarised");
    for (long long deadline = deadline_in(SIDECAR_MS); ms_until(deadline) > 0;) {
        if (access(path, F_OK) == 0) return;
        struct signalfd_siginfo info;
        if (poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1, 20) > 0 &&
            read(signals, &info, sizeof info) == sizeof info && info.ssi_signo == SIGTERM)
            return;
    }
}

/* Otherwise the log or a pipe could take the number of a standard stream that is closed. */
static void occupy_standard_streams(void) {
    int fd;
    do fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_and_forget(&fd);
}

static int launch(char **command) {
    /* Signals are blocked and read from a descriptor, so no disposition has to change. */
    sigset_t all, original_mask;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &original_mask);
    occupy_standard_streams();
    int signals = signalfd(-1, &all, SFD_CLOEXEC);
    if (signals < 0) cannot_run(command[0], errno);

    make_event_folder();
    begin_attempt();
    int exit_code = supervise(start_trainer(command, &original_mask), signals);
    finish_output(exit_code);
    /* However a trainer exits on SIGTERM, it has neither got to its end nor crashed. */
    end_attempt(was_told_to_stop ? EXIT_SIGNALLED + SIGTERM : exit_code);
    if (exit_code == 0) wait_for_sidecar(signals);
    return exit_code;
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "--install") == 0) return install(argv[2]);
    if (argc == 4 && strcmp(argv[1], "--inherit") == 0) return inherit(argv[2], argv[3]);
    if (argc < 4 || strcmp(argv[2], "--") != 0) {
        fputs("usage: katib-launcher RUN_FOLDER -- COMMAND...\n"
              "       katib-launcher --install DEST\n"
              "       katib-launcher --inherit SRC DST\n",
              stderr);
        return EXIT_USAGE;
    }
    run_folder = argv[1];
    return launch(argv + 3);
}
