/* The limits, types and functions that the launcher's files share. main.c describes the program. */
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

/* RUNTIME_MS is how long the container runtime gets to read the last output. */
enum { BUFFER_BYTES = 64 * 1024, RUNTIME_MS = 3000 };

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
    int sink;   /* the container's stream of the same kind */
    /* The last read. `sink` has had the first `echoed` bytes of it. */
    char chunk[BUFFER_BYTES];
    size_t chunk_length, echoed;
    /* The unfinished line: its start in the `overflow` file if it is long, the rest in `line`. */
    int overflow;
    char line[BUFFER_BYTES];
    size_t line_length;
    /* Bytes left to read of what the pipe held at the trainer's exit; negative once past it. */
    long long unread_at_exit;
};

/* files.c */
long long micros(clockid_t clock);
long long deadline_in(int ms);
int ms_until(long long deadline);
bool wait_writable(int fd, int ms);
void close_fd(int *fd);
bool write_all(int fd, const char *data, size_t length);
bool copy_file(int from, int to);
int create_file(const char *path, mode_t mode);
bool commit_file(int fd, bool complete, const char *temp, const char *path);

/* inherit.c */
int inherit(const char *source, char *destination);

/* trial_dir.c */
int list_open_files(const char *folder, const char *list);
bool is_amid_checkpoint(void);
int hold(const char *receipt, const char *message);

/* segments.c */
extern int log_file; /* -1 once the log is known to be incomplete */
bool begin_segment(void);
bool rotate_if_full(void);

/* attempt.c */
extern const char *run_folder;
extern int attempt;
char *attempt_path(char path[PATH_MAX], const char *kind);
void abandon_log(void);
void make_event_folder(void);
void begin_attempt(void);
void end_attempt(int exit_code);

/* lines.c */
bool flush_line(struct stream *stream, size_t end);
void log_output(struct stream *stream, const char *data, size_t length);

/* streams.c */
extern struct stream streams[2];
void read_chunk(struct stream *stream);
bool echo_is_pending(const struct stream *stream);
void echo(struct stream *stream, long long deadline);
struct pollfd next_event(const struct stream *stream);
void finish_output(int exit_code);

/* trainer.c */
extern bool got_sigterm;
_Noreturn void cannot_run(const char *program, int cause);
pid_t start_trainer(char **command, const sigset_t *original_mask);
int supervise(pid_t trainer, int signals);
