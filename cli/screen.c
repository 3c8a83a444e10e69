#include "screen.h"

#include "program.h"

#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum { RETURN_ARROW = 0x21B5, CONTROL_PICTURES = 0x2400, REPLACEMENT = 0xFFFD };

struct screen screen_of(FILE *stream)
{
    struct screen screen = {false, INT_MAX, INT_MAX, "", "", "", ""};
    const char *kind = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    if (!isatty(fileno(stream)) || (kind && strcmp(kind, "dumb") == 0)) return screen;

    struct winsize size = {0};
    ioctl(fileno(stream), TIOCGWINSZ, &size);
    screen.is_terminal = true;
    screen.n_columns = size.ws_col ? size.ws_col : 80;
    screen.n_rows = size.ws_row ? size.ws_row : 24;
    if (no_colour && *no_colour) return screen;
    screen.dim = "\033[2m";
    screen.bold = "\033[1m";
    screen.chosen = "\033[1;32m";
    screen.plain = "\033[0m";
    return screen;
}

const char *screen_branch_style(const struct screen *screen, size_t index)
{
    static const char *const styles[] = {"\033[36m", "\033[33m", "\033[35m", "\033[34m"};
    return *screen->plain ? styles[index % LENGTH_OF(styles)] : "";
}

static size_t decode(const char *text, uint32_t *code_point)
{
    uint8_t lead = (uint8_t)text[0];
    size_t length = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    *code_point = length == 1 ? lead : lead & (0x7Fu >> length);
    for (size_t i = 1; i < length; i++) *code_point = *code_point << 6 | (text[i] & 0x3F);
    return length;
}

static bool is_blank(uint32_t c)
{
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

/* What is shown in place of a character that would drive the terminal or turn the line around. */
static uint32_t stand_in(uint32_t c)
{
    if (c < ' ') return CONTROL_PICTURES + c;
    bool is_control =
        (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
    return is_control ? REPLACEMENT : 0;
}

/* Output is UTF-8 whatever the user's locale, and the process's own stays "C". Returns the locale
 * to go back to. */
static locale_t use_utf8(void)
{
    static locale_t utf8;
    if (!utf8) utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    return uselocale(utf8);
}

static int width_of(uint32_t c)
{
    if (c < 0x7F || stand_in(c)) return 1;
    locale_t before = use_utf8();
    int width = wcwidth((wchar_t)c);
    uselocale(before);
    return width < 0 ? 2 : width; /* one that libc does not know yet is likely an emoji */
}

enum blanks { BLANKS_KEPT, BLANKS_AS_SPACES, BLANKS_AS_SYMBOLS };

static void write_harmless(FILE *stream, const char *text, size_t n_bytes, enum blanks blanks)
{
    for (size_t at = 0, length; at < n_bytes; at += length) {
        uint32_t c;
        length = decode(text + at, &c);
        uint32_t shown = c == '\n' ? RETURN_ARROW : stand_in(c);
        if (is_blank(c) && blanks != BLANKS_AS_SYMBOLS)
            fputc(blanks == BLANKS_AS_SPACES || c == '\r' ? ' ' : (int)c, stream);
        else if (shown) /* three bytes, for all of them */
            fprintf(stream, "%c%c%c", 0xE0 | shown >> 12, 0x80 | (shown >> 6 & 0x3F),
                    0x80 | (shown & 0x3F));
        else
            fwrite(text + at, 1, length, stream);
    }
}

void screen_write_result(const char *text, size_t n_bytes)
{
    if (isatty(STDOUT_FILENO))
        write_harmless(stdout, text, n_bytes, BLANKS_KEPT);
    else if (n_bytes > 0)
        fwrite(text, 1, n_bytes, stdout);
}

size_t screen_wrap(const char *text, size_t n_bytes, int n_columns)
{
    size_t last_break = 0;
    bool has_word = false;
    for (size_t at = 0, length; at < n_bytes; at += length) {
        uint32_t c;
        length = decode(text + at, &c);
        int width = width_of(c);
        if (is_blank(c)) {
            if (has_word) last_break = at + length;
        } else {
            if (width > 1 && has_word) last_break = at; /* Chinese breaks between any two */
            if (width > n_columns && at > 0) return last_break ? last_break : at;
            has_word = true;
        }
        n_columns -= width;
    }
    return n_bytes;
}

size_t screen_head(const char *text, size_t n_bytes, int n_columns)
{
    for (size_t at = 0, length; at < n_bytes; at += length) {
        uint32_t c;
        length = decode(text + at, &c);
        n_columns -= width_of(c);
        if (n_columns < 0) return at;
    }
    return n_bytes;
}

size_t screen_tail(const char *text, size_t n_bytes, int n_columns)
{
    size_t start = n_bytes;
    for (size_t at = n_bytes; at-- > 0;) {
        if ((text[at] & 0xC0) == 0x80) continue;
        uint32_t c;
        decode(text + at, &c);
        n_columns -= width_of(c);
        if (n_columns < 0) break;
        start = at;
    }
    return start;
}

void screen_write_row(FILE *stream, const char *text, size_t n_bytes)
{
    while (n_bytes > 0 && is_blank((uint8_t)text[n_bytes - 1])) n_bytes--;
    write_harmless(stream, text, n_bytes, BLANKS_AS_SPACES);
}

void screen_write_line(FILE *stream, const char *text, size_t n_bytes)
{
    write_harmless(stream, text, n_bytes, BLANKS_AS_SYMBOLS);
}

void screen_quote(const char *bytes, size_t n_bytes, char *out)
{
    static const char plain[] = "\n\r\t", escaped[] = "nrt";
    locale_t before = use_utf8();
    for (size_t at = 0, length; at < n_bytes; at += length) {
        wchar_t c;
        length = mbrtowc(&c, bytes + at, n_bytes - at, &(mbstate_t){0});
        if (length <= n_bytes - at && wcwidth(c) > 0) {
            memcpy(out, bytes + at, length);
            out += length;
            continue;
        }
        const char *found = bytes[at] ? strchr(plain, bytes[at]) : NULL;
        out += found ? snprintf(out, 5, "\\%c", escaped[found - plain])
                     : snprintf(out, 5, "\\x%02X", (unsigned char)bytes[at]);
        length = 1;
    }
    *out = '\0';
    uselocale(before);
}
