/* Copies the trainer's stdout and stderr to the container's own streams and to the log. */
#include "launcher.h"

/* After the trainer's exit, a child of it (`tee`, say) may add this much, for this long. */
enum { LATE_BYTES = 1024 * 1024, LATE_MS = 1000 };

struct stream streams[2];

/* Reads the next chunk, in place of the last. */
void read_chunk(struct stream *stream) {
    ssize_t length = read(stream->source, stream->chunk, sizeof stream->chunk);
    if (length <= 0) {
        close_fd(&stream->source);
        return;
    }
    stream->chunk_length = (size_t)length;
    stream->echoed = 0;
    stream->unread_at_exit -= length;
    log_output(stream, stream->chunk, stream->chunk_length);
}

bool echo_is_pending(const struct stream *stream) {
    return stream->sink >= 0 && stream->echoed < stream->chunk_length;
}

/* Copies the chunk to the container's stream, PIPE_BUF bytes at a time, which never blocks. */
void echo(struct stream *stream, long long deadline) {
    while (echo_is_pending(stream) && wait_writable(stream->sink, ms_until(deadline))) {
        size_t left = stream->chunk_length - stream->echoed;
        ssize_t written =
            write(stream->sink, stream->chunk + stream->echoed, left < PIPE_BUF ? left : PIPE_BUF);
        if (written < 0 && errno == EAGAIN) return;
        if (written < 0) stream->sink = -1;
        else stream->echoed += (size_t)written;
    }
}

/* Returns what to poll for. A slow runtime blocks the trainer, as it would with no launcher. */
struct pollfd next_event(const struct stream *stream) {
    if (echo_is_pending(stream)) return (struct pollfd){.fd = stream->sink, .events = POLLOUT};
    return (struct pollfd){.fd = stream->source, .events = POLLIN};
}

/* Reads all that the trainer wrote, however long a child of it keeps the pipes open. */
static void drain(long long runtime_deadline) {
    long long late_deadline = deadline_in(LATE_MS);
    for (int i = 0; i < 2; i++) {
        int pending = 0;
        ioctl(streams[i].source, FIONREAD, &pending);
        streams[i].unread_at_exit = pending;
    }
    for (;;) {
        struct pollfd events[2];
        for (int i = 0; i < 2; i++) {
            int source = streams[i].unread_at_exit > -LATE_BYTES ? streams[i].source : -1;
            events[i] = (struct pollfd){.fd = source, .events = POLLIN};
        }
        if (events[0].fd < 0 && events[1].fd < 0) return;
        if (poll(events, 2, ms_until(late_deadline)) == 0) return;
        for (int i = 0; i < 2; i++) {
            if (!events[i].revents) continue;
            echo(&streams[i], runtime_deadline);
            read_chunk(&streams[i]);
        }
    }
}

/* False for a line that a child is still writing: `loss=0.12` may be half of `loss=0.1234`. */
static bool has_last_line(const struct stream *stream) {
    bool still_written = stream->source >= 0 && stream->unread_at_exit < 0;
    return stream->line_length > 0 && !still_written;
}

/*
 * Logs the unfinished lines. The last gets no newline, which tells the sidecar to distrust it if
 * the trainer was killed. Only one line can be last, so after a kill only stdout's is logged.
 */
static void log_last_lines(bool killed) {
    struct stream *out = &streams[0], *err = &streams[1];
    if (has_last_line(out) && has_last_line(err) && !killed) log_output(err, "\n", 1);
    struct stream *last = has_last_line(out) ? out : err;
    if (log_file >= 0 && has_last_line(last) && !flush_line(last, last->line_length)) abandon_log();
}

/* Waits for the runtime to empty the pipe, whose contents it can lose when the container ends. */
static void wait_until_read(int sink, long long deadline) {
    struct stat file;
    if (fstat(sink, &file) < 0 || !S_ISFIFO(file.st_mode)) return;
    int unread;
    while (ioctl(sink, FIONREAD, &unread) == 0 && unread > 0 && ms_until(deadline) > 0) {
        bool reader_is_gone = poll(&(struct pollfd){.fd = sink}, 1, 2) > 0;
        if (reader_is_gone) return;
    }
}

void finish_output(int exit_code) {
    long long deadline = deadline_in(RUNTIME_MS);
    drain(deadline);
    log_last_lines(exit_code > EXIT_SIGNALLED);
    for (int i = 0; i < 2; i++) echo(&streams[i], deadline);
    for (int i = 0; i < 2; i++) wait_until_read(streams[i].sink, deadline);
}
