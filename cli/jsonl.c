#include "jsonl.h"

#include "input.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 16 };

static bool make_room(struct jsonl *reader)
{
    if (reader->end - reader->start > reader->max_bytes) {
        reader->drops = true;
        reader->n_taken_bytes += (off_t)(reader->end - reader->start);
        reader->start = reader->end;
    }
    if (reader->start) {
        memmove(reader->buffer, reader->buffer + reader->start, reader->end - reader->start);
        reader->scanned = reader->end -= reader->start;
        reader->start = 0;
    }
    if (reader->end + READ_BYTES < reader->capacity) return true;
    size_t capacity = 2 * (reader->end + READ_BYTES);
    char *grown = realloc(reader->buffer, capacity);
    if (!grown) return false;
    reader->buffer = grown;
    reader->capacity = capacity;
    return true;
}

/* JSONL_LINE stands for any progress. */
static enum jsonl_result fill(struct jsonl *reader, int wait_ms)
{
    if (!make_room(reader)) return JSONL_FAILED;
    int n_ready = poll(&(struct pollfd){reader->fd, .events = POLLIN}, 1, wait_ms);
    ssize_t n_read = n_ready > 0 ? read(reader->fd, reader->buffer + reader->end, READ_BYTES) : -1;
    if (n_read < 0)
        return n_ready == 0 || errno == EINTR || errno == EAGAIN ? JSONL_LATER : JSONL_FAILED;
    reader->end += (size_t)n_read;
    reader->at_end = n_read == 0;
    return JSONL_LINE;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

/* Takes the line that ends at `scanned`. False if it is blank. Any line may have a byte order mark,
 * since files get joined. */
static bool take(struct jsonl *reader, struct jsonl_line *line)
{
    char *text = reader->buffer + reader->start, *end = reader->buffer + reader->scanned;
    *line = (struct jsonl_line){.number = ++reader->n_lines,
                                .has_break = reader->scanned < reader->end};
    bool is_too_long = reader->drops || (size_t)(end - text) > reader->max_bytes;
    reader->scanned += line->has_break;
    reader->n_taken_bytes += (off_t)(reader->scanned - reader->start);
    reader->start = reader->scanned;
    reader->drops = false;
    if (is_too_long) return true;

    text += bom_length(text, (size_t)(end - text));
    while (text < end && is_blank(*text)) text++;
    while (text < end && is_blank(end[-1])) end--;
    *end = '\0';
    line->text = text;
    line->n_bytes = (size_t)(end - text);
    return text < end;
}

enum jsonl_result jsonl_next(struct jsonl *reader, int wait_ms, struct jsonl_line *line)
{
    for (;;) {
        size_t n_new = reader->end - reader->scanned;
        const char *found = n_new ? memchr(reader->buffer + reader->scanned, '\n', n_new) : NULL;
        reader->scanned = found ? (size_t)(found - reader->buffer) : reader->end;
        if (found || (reader->at_end && (reader->start < reader->end || reader->drops))) {
            if (take(reader, line)) return JSONL_LINE;
            continue;
        }
        enum jsonl_result result = reader->at_end ? JSONL_END : fill(reader, wait_ms);
        if (result != JSONL_LINE) return result;
    }
}

size_t jsonl_count(int fd)
{
    struct stat file;
    off_t start = lseek(fd, 0, SEEK_CUR);
    if (start < 0 || fstat(fd, &file) != 0 || !S_ISREG(file.st_mode)) return 0;
    struct jsonl reader = {fd, .max_bytes = READ_BYTES};
    size_t n_lines = 0;
    while (jsonl_next(&reader, -1, &(struct jsonl_line){0}) == JSONL_LINE) n_lines++;
    free(reader.buffer);
    lseek(fd, start, SEEK_SET);
    return n_lines;
}
