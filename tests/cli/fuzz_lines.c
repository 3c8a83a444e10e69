/* The bytes are read as --input, where each line's id has to make a result that is JSON, and as an
 * earlier --output, which a run that writes nothing must not change. */
#include "../../cli/line.h"
#include "../../cli/output.h"
#include "../../cli/program.h"

#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t n_bytes);

static void read_as_input(int fd)
{
    struct jsonl reader = {fd, .max_bytes = 300};
    struct jsonl_line source;
    while (jsonl_next(&reader, -1, &source) == JSONL_LINE) {
        if (!source.text) continue;
        struct line line;
        int code = line_parse(source.text, source.n_bytes, &line);
        if (code == EXIT_OK && !line.prompt == !line.messages.n_bytes) abort();
        json_decref(line.prompt);
        char *text = output_format(&(struct label){0}, line.id, json_pack("{s:i}", "a", 1));
        json_t *result = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
        if (!result) abort();
        json_decref(result);
        free(text);
    }
    free(reader.buffer);
}

static void read_as_output(const char *path)
{
    struct output output;
    int code = output_open(path, &output);
    struct label label = {0};
    while (code == EXIT_OK && output.ahead.text && output.ahead_label.index == label.index &&
           output.ahead_label.status != EXIT_BAD_INPUT) {
        code = output_find(&output, &label, &(bool){0}, &(char *){0});
        label.index++;
    }
    output_close(&output);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t n_bytes)
{
    static char message[512];
    notice_capture(message, sizeof message);
    char path[] = "lines-XXXXXX";
    int fd = mkstemp(path);
    if (fd < 0 || pwrite(fd, data, n_bytes, 0) != (ssize_t)n_bytes) abort();
    read_as_input(fd);
    read_as_output(path);
    if (lseek(fd, 0, SEEK_END) != (off_t)n_bytes) abort();
    close(fd);
    unlink(path);
    return 0;
}
