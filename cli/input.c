#include "input.h"

#include "program.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

size_t trimmed_length(const char *text, size_t n_bytes)
{
    while (n_bytes > 0 && isspace((unsigned char)text[n_bytes - 1])) n_bytes--;
    return n_bytes;
}

size_t input_line_length(const struct input *input, size_t at)
{
    const char *start = input->text + at, *end = memchr(start, '\n', input->n_bytes - at);
    return end ? (size_t)(end - start) : input->n_bytes - at;
}

bool input_is_stdin(const char *path)
{
    return !path || strcmp(path, "-") == 0;
}

const char *input_name(const char *path)
{
    return input_is_stdin(path) ? "stdin" : path;
}

bool input_is_file(const char *path, const char *output)
{
    struct stat read, written;
    int failed = input_is_stdin(path) ? fstat(STDIN_FILENO, &read) : stat(path, &read);
    return !failed && stat(output, &written) == 0 && read.st_dev == written.st_dev &&
           read.st_ino == written.st_ino;
}

int input_open(const char *path, FILE **file)
{
    *file = input_is_stdin(path) ? stdin : fopen(path, "rb");
    return *file ? EXIT_OK : fail("cannot read %s: %s", path, strerror(errno));
}

void input_close(FILE *file)
{
    if (file != stdin) fclose(file);
}

static void clean(struct input *input)
{
    char *text = input->text;
    size_t to = 0;
    for (size_t from = bom_length(text, input->n_bytes); from < input->n_bytes; from++)
        if (text[from] != '\r' || from + 1 == input->n_bytes || text[from + 1] != '\n')
            text[to++] = text[from];
    input->n_bytes = to;
}

static int read_all(FILE *file, struct input *input)
{
    /* One byte past the limit shows that it was passed. What is not needed is given back, since a
     * cap on memory counts unwritten pages too. */
    input->text = malloc(BOUGH_MAX_TEXT_BYTES + 1);
    if (!input->text) return fail("out of memory");
    input->n_bytes = fread(input->text, 1, BOUGH_MAX_TEXT_BYTES + 1, file);
    char *fitted = ferror(file) ? NULL : realloc(input->text, input->n_bytes + 1);
    if (fitted) input->text = fitted;
    if (ferror(file)) return fail("cannot read %s: %s", input->name, strerror(errno));
    if (input->n_bytes > BOUGH_MAX_TEXT_BYTES)
        return fail("%s is longer than the limit of %zu bytes", input->name, BOUGH_MAX_TEXT_BYTES);
    return EXIT_OK;
}

int input_read_exact(const char *path, struct input *input)
{
    *input = (struct input){.name = input_name(path)};
    FILE *file;
    TRY(input_open(path, &file));
    if (isatty(fileno(file))) notice("type the text, then Ctrl-D on a line of its own");
    int code = read_all(file, input);
    input_close(file);
    return code;
}

int input_read(const char *path, struct input *input)
{
    TRY(input_read_exact(path, input));
    clean(input);
    return EXIT_OK;
}

int input_copy(const char *name, const char *text, struct input *input)
{
    return input_copy_bytes(name, text, strlen(text), input);
}

int input_copy_bytes(const char *name, const char *text, size_t n_bytes, struct input *input)
{
    *input = (struct input){name, malloc(n_bytes + 1), n_bytes};
    if (!input->text) return fail("out of memory");
    memcpy(input->text, text, n_bytes);
    clean(input);
    return EXIT_OK;
}

int input_check_line_ends(const char *name, const char *text, size_t n_bytes)
{
    if (n_bytes == 0 || memchr(text, '\n', n_bytes) || !memchr(text, '\r', n_bytes - 1))
        return EXIT_OK;
    return fail("%s: its lines end in CR alone; convert it with tr '\\r' '\\n'", name);
}
