#include "explore_lines.h"

#include "input.h"
#include "program.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

enum { MAX_LINE_BYTES = 1 << 20, HISTORY_LINES = 1000 };

/* ---- On a terminal ----------------------------------------------------------------------- */

static struct lines *lines_of(EditLine *editor)
{
    void *lines;
    el_get(editor, EL_CLIENTDATA, &lines);
    return lines;
}

static char *get_prompt(EditLine *editor)
{
    return lines_of(editor)->prompt;
}

static unsigned char complete(EditLine *editor, int key)
{
    const LineInfo *line = el_line(editor);
    size_t n_typed = (size_t)(line->lastchar - line->buffer);
    if (strncmp(line->buffer, "save ", 5) == 0 || strncmp(line->buffer, "load ", 5) == 0)
        return _el_fn_complete(editor, key);
    if (memchr(line->buffer, ' ', n_typed)) /* a tab in a text, likely a pasted one */
        return el_insertstr(editor, "\t") == 0 ? CC_REFRESH : CC_ERROR;
    if (n_typed == 0 || line->cursor != line->lastchar) return CC_ERROR;
    const char *word;
    for (size_t i = 0; (word = lines_of(editor)->word_at(i)); i++) {
        if (strncmp(word, line->buffer, n_typed) != 0) continue;
        el_insertstr(editor, word + n_typed);
        el_insertstr(editor, " ");
        return CC_REFRESH;
    }
    return CC_ERROR;
}

static unsigned char cancel(EditLine *editor, int key)
{
    (void)key;
    lines_of(editor)->cancelled = true;
    return CC_NEWLINE;
}

/* The prompt goes to stderr, so that stdout can be piped. */
static int open_editor(struct lines *lines)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* under "C", libedit drops all that is not ASCII */
    lines->history = history_init();
    EditLine *editor = lines->editor = el_init("bough", stdin, stderr, stderr);
    if (!editor || !lines->history) return fail("out of memory");
    HistEvent event;
    history(lines->history, &event, H_SETSIZE, HISTORY_LINES);
    history(lines->history, &event, H_SETUNIQUE, 1);
    el_set(editor, EL_CLIENTDATA, lines);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_PROMPT, get_prompt);
    el_set(editor, EL_HIST, history, lines->history);
    el_set(editor, EL_ADDFN, "complete", "complete a command or a file", complete);
    el_set(editor, EL_BIND, "^I", "complete", NULL);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(editor, EL_ADDFN, "cancel", "drop the line", cancel);
    el_set(editor, EL_BIND, "^C", "cancel", NULL);
    el_source(editor, NULL);
    return EXIT_OK;
}

/* libedit would do the first only after its prompt, so that quick keys were echoed twice. And it
 * misses a signal that comes between two reads, so Ctrl-C becomes a key until the line is done. */
static void prepare_terminal(EditLine *editor)
{
    el_set(editor, EL_PREP_TERM, 1);
    struct termios modes;
    if (tcgetattr(STDIN_FILENO, &modes) != 0 || modes.c_lflag & ICANON) return;
    modes.c_cc[VINTR] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

/* Each of these two gives the line's length, which may be more than the buffer got, or -1. */
static ssize_t read_edited(struct lines *lines)
{
    int n_bytes;
    errno = 0;
    lines->cancelled = false;
    prepare_terminal(lines->editor);
    const char *text = el_gets(lines->editor, &n_bytes);
    bool cancelled = lines->cancelled || (n_bytes < 0 && errno == EINTR);
    if (!text || cancelled) {
        fputs(cancelled ? "^C\n" : "\n", stderr);
        return cancelled ? 0 : -1;
    }
    size_t length = strlen(text);
    if (length > 0 && text[length - 1] == '\n') length--;
    memcpy(lines->buffer, text, length < MAX_LINE_BYTES ? length : MAX_LINE_BYTES);
    return (ssize_t)length;
}

static ssize_t read_plain(struct lines *lines)
{
    ssize_t length = 0;
    int c;
    for (; (c = getchar()) != EOF && c != '\n'; length++)
        if (length < MAX_LINE_BYTES) lines->buffer[length] = (char)c;
    return c == EOF && length == 0 ? -1 : length;
}

/* ---- Either ------------------------------------------------------------------------------ */

int lines_open(struct lines *lines, const char *(*word_at)(size_t index))
{
    lines->word_at = word_at;
    lines->buffer = malloc(MAX_LINE_BYTES + 1);
    if (!lines->buffer) return fail("out of memory");
    return isatty(STDIN_FILENO) ? open_editor(lines) : EXIT_OK;
}

int lines_next(struct lines *lines, char **line)
{
    ssize_t length = lines->editor ? read_edited(lines) : read_plain(lines);
    char *text = *line = length < 0 ? NULL : lines->buffer;
    if (!text && !lines->editor && ferror(stdin))
        return fail("cannot read stdin: %s", strerror(errno));
    if (!text) return EXIT_OK;

    if (!lines->editor) notice_set_line(++lines->number);
    if (length > MAX_LINE_BYTES) return fail("a line has at most %d bytes", MAX_LINE_BYTES);
    if (length > 0 && text[length - 1] == '\r') length--;
    text[length] = '\0';
    if (strlen(text) < (size_t)length) return fail("it has a NUL byte; commands are UTF-8 text");
    if (strchr(text, '\r')) return fail("it has a CR inside; lines end in LF or CRLF");
    if (lines->number == 1) *line += bom_length(text, (size_t)length);
    if (lines->editor && *text) history(lines->history, &(HistEvent){0}, H_ENTER, text);
    return EXIT_OK;
}

void lines_close(struct lines *lines)
{
    if (lines->editor) el_end(lines->editor);
    if (lines->history) history_end(lines->history);
    free(lines->buffer);
    notice_set_line(0);
}
