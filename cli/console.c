#include "console.h"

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

static struct console *console_of(EditLine *editor)
{
    void *console;
    el_get(editor, EL_CLIENTDATA, &console);
    return console;
}

static char *get_prompt(EditLine *editor)
{
    return console_of(editor)->prompt;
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
    for (size_t i = 0; (word = console_of(editor)->word_at(i)); i++) {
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
    console_of(editor)->cancelled = true;
    return CC_NEWLINE;
}

/* The prompt goes to stderr, so that stdout can be piped. */
static int open_editor(struct console *console)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* under "C", libedit drops all that is not ASCII */
    console->history = history_init();
    EditLine *editor = console->editor = el_init("bough", stdin, stderr, stderr);
    if (!editor || !console->history) return fail("out of memory");
    HistEvent event;
    history(console->history, &event, H_SETSIZE, HISTORY_LINES);
    history(console->history, &event, H_SETUNIQUE, 1);
    el_set(editor, EL_CLIENTDATA, console);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_PROMPT, get_prompt);
    el_set(editor, EL_HIST, history, console->history);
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
static ssize_t read_edited(struct console *console)
{
    int n_bytes;
    errno = 0;
    console->cancelled = false;
    prepare_terminal(console->editor);
    const char *text = el_gets(console->editor, &n_bytes);
    bool cancelled = console->cancelled || (n_bytes < 0 && errno == EINTR);
    if (!text || cancelled) {
        fputs(cancelled ? "^C\n" : "\n", stderr);
        return cancelled ? 0 : -1;
    }
    size_t length = strlen(text);
    if (length > 0 && text[length - 1] == '\n') length--;
    memcpy(console->buffer, text, length < MAX_LINE_BYTES ? length : MAX_LINE_BYTES);
    return (ssize_t)length;
}

static ssize_t read_plain(struct console *console)
{
    ssize_t length = 0;
    int c;
    for (; (c = getchar()) != EOF && c != '\n'; length++)
        if (length < MAX_LINE_BYTES) console->buffer[length] = (char)c;
    return c == EOF && length == 0 ? -1 : length;
}

/* ---- Either ------------------------------------------------------------------------------ */

int console_open(struct console *console, const char *(*word_at)(size_t index))
{
    console->word_at = word_at;
    console->buffer = malloc(MAX_LINE_BYTES + 1);
    if (!console->buffer) return fail("out of memory");
    return isatty(STDIN_FILENO) ? open_editor(console) : EXIT_OK;
}

int console_next(struct console *console, char **line)
{
    ssize_t length = console->editor ? read_edited(console) : read_plain(console);
    char *text = *line = length < 0 ? NULL : console->buffer;
    if (!text && !console->editor && ferror(stdin))
        return fail("cannot read stdin: %s", strerror(errno));
    if (!text) return EXIT_OK;

    if (!console->editor) notice_set_line(++console->number);
    if (length > MAX_LINE_BYTES) return fail("a line has at most %d bytes", MAX_LINE_BYTES);
    if (length > 0 && text[length - 1] == '\r') length--;
    text[length] = '\0';
    if (strlen(text) < (size_t)length) return fail("it has a NUL byte; commands are UTF-8 text");
    if (strchr(text, '\r')) return fail("it has a CR inside; lines end in LF or CRLF");
    if (console->number == 1) *line += bom_length(text, (size_t)length);
    if (console->editor && *text) history(console->history, &(HistEvent){0}, H_ENTER, text);
    return EXIT_OK;
}

void console_close(struct console *console)
{
    if (console->editor) el_end(console->editor);
    if (console->history) history_end(console->history);
    free(console->buffer);
    notice_set_line(0);
}
