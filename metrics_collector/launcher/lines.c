/*
 * Buffers output so that the log gets only whole lines and whole frames of a progress bar, and one
 * stream never splits a number of the other. A frame is logged once the next has begun. It keeps
 * its `\r`, so whatever comes next in the log replaces it, and it never looks like the last.
 */
#include "launcher.h"

/* The stream whose replaced frame ends the log, if one does. */
static const struct stream *last_frame_stream;

/* Logs the unfinished line up to `end` in `line`. */
bool flush_line(struct stream *stream, size_t end) {
    if (!rotate_if_full()) return false;
    if (stream->overflow >= 0 && !copy_file(stream->overflow, log_file)) return false;
    if (!write_all(log_file, stream->line, end)) return false;
    close_fd(&stream->overflow);
    stream->line_length -= end;
    memmove(stream->line, stream->line + end, stream->line_length);
    last_frame_stream = NULL;
    return true;
}

/* Returns where the last visible frame in the text begins, or -1 if nothing in it is visible. */
static ssize_t last_frame(const char *text, size_t length) {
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
    return stream->overflow >= 0 || last_frame(stream->line, end) >= 0;
}

static bool flush_replaced_frames(struct stream *stream) {
    size_t length = stream->line_length;
    if (!memchr(stream->line, '\r', length) && !memchr(stream->line, '\033', length)) return true;
    ssize_t start = last_frame(stream->line, length);
    if (start <= 0 || !shows_text(stream, (size_t)start)) return true;
    if (!flush_line(stream, (size_t)start)) return false;
    last_frame_stream = stream;
    return true;
}

/*
 * Returns how much of the data to leave out: the blank lines that would follow the other stream's
 * frame. They would replace nothing, and so make it look like the last.
 */
static size_t skip_blank_lines(struct stream *stream, const char *data, size_t length) {
    if (!last_frame_stream || last_frame_stream == stream) return 0;
    const char *line = data, *end;
    while ((end = memchr(line, '\n', length - (size_t)(line - data))) &&
           !shows_text(stream, stream->line_length) &&
           last_frame(line, (size_t)(end - line)) < 0) {
        stream->line_length = 0;
        line = end + 1;
    }
    return (size_t)(line - data);
}

/* Returns the last offset that is inside no number, and not between a name and its value. */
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
    return flush_line(stream, end) && write_all(log_file, "\n", 1);
}

/* Makes room in `line`, which is full. */
static bool spill(struct stream *stream) {
    off_t spilled = stream->overflow < 0 ? 0 : lseek(stream->overflow, 0, SEEK_CUR);
    if (spilled >= LONGEST_LINE_BYTES) return break_line(stream);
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

static bool buffer_line(struct stream *stream, const char *data, size_t length) {
    while (length > 0) {
        if (stream->line_length == sizeof stream->line && !spill(stream)) return false;
        size_t room = sizeof stream->line - stream->line_length;
        size_t part = length < room ? length : room;
        memcpy(stream->line + stream->line_length, data, part);
        stream->line_length += part;
        data += part;
        length -= part;
        if (!flush_replaced_frames(stream)) return false;
    }
    return true;
}

void log_output(struct stream *stream, const char *data, size_t length) {
    if (log_file < 0) return;
    size_t skipped = skip_blank_lines(stream, data, length);
    data += skipped;
    length -= skipped;
    const char *last_newline = memrchr(data, '\n', length);
    size_t whole = last_newline ? (size_t)(last_newline - data) + 1 : 0;
    bool written =
        whole == 0 || (flush_line(stream, stream->line_length) && write_all(log_file, data, whole));
    if (written && buffer_line(stream, data + whole, length - whole)) return;
    abandon_log();
    for (int i = 0; i < 2; i++) close_fd(&streams[i].overflow);
}
