#include "flags.h"

#include "program.h"

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_LONG_CODE = 256, HELP_COLUMN = 28 };

static const struct flag help_flag = {'h', "help", NULL, "show this help", .kind = FLAG_SWITCH};

/* The tables in getopt_long's terms. Given by its long name, flag i has FIRST_LONG_CODE + i. */
struct parser {
    size_t n_flags;
    const struct flag *flags[MAX_FLAGS];
    void *fields[MAX_FLAGS];
    struct option options[MAX_FLAGS + 1];
    char letters[2 * MAX_FLAGS + 2];
};

/* ---- Values ------------------------------------------------------------------------------ */

/* The strto* functions also take leading spaces, hexadecimal, "nan" and "inf". The program never
 * sets LC_NUMERIC, so the decimal mark is a point everywhere. */
static bool consists_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

bool read_decimal(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    return consists_of(text, "+-0123456789.eE") && *end == '\0';
}

static bool read_number(const struct flag *flag, const char *text, double *number)
{
    if (flag->kind != FLAG_FLOAT && !consists_of(text, "+-0123456789")) return false;
    return read_decimal(text, number) && *number >= flag->min && *number <= flag->max;
}

static int set_int(const struct flag *flag, const char *name, const char *text, int32_t *field)
{
    double number;
    if (!read_number(flag, text, &number))
        return fail("%s takes a whole number from %.0f to %.0f, not '%s'", name, flag->min,
                    flag->max, text);
    *field = (int32_t)number;
    return EXIT_OK;
}

static int set_mib(const struct flag *flag, const char *name, const char *text, size_t *field)
{
    int32_t n_mib = 0;
    int code = set_int(flag, name, text, &n_mib);
    *field = (size_t)n_mib << 20;
    return code;
}

static int set_float(const struct flag *flag, const char *name, const char *text, float *field)
{
    double number;
    if (!read_number(flag, text, &number))
        return fail("%s takes a number from %g to %g, not '%s'", name, flag->min, flag->max, text);
    *field = (float)number;
    return EXIT_OK;
}

static int set_seed(const char *name, const char *text, struct seed_flag *field)
{
    errno = 0;
    *field = (struct seed_flag){true, strtoull(text, NULL, 10)};
    if (consists_of(text, "0123456789") && errno == 0) return EXIT_OK;
    return fail("%s takes a whole number from 0 to %" PRIu64 ", not '%s'", name, UINT64_MAX, text);
}

static int set_choice(const struct flag *flag, const char *name, const char *text, void *field)
{
    const char *word = flag->value;
    for (int index = 0; *word; index++) {
        size_t length = strcspn(word, "|");
        if (length == strlen(text) && memcmp(word, text, length) == 0) {
            memcpy(field, &index, sizeof index);
            return EXIT_OK;
        }
        word += length + (word[length] == '|');
    }
    return fail("%s takes one of %s, not '%s'", name, flag->value, text);
}

static int set_text(const struct flag *flag, const char *name, const char *text, const char **field)
{
    *field = text;
    return *text ? EXIT_OK : fail("%s takes %s, not ''", name, flag->value);
}

static int add_text(const struct flag *flag, const char *name, const char *text,
                    struct list_flag *list)
{
    if (list->n_items == (size_t)flag->max)
        return fail("%s can be given at most %.0f times", name, flag->max);
    if (list->n_items == list->capacity) {
        size_t capacity = 2 * list->capacity + 8;
        const char **grown = (const char **)realloc((void *)list->items, capacity * sizeof *grown);
        if (!grown) return fail("out of memory");
        list->items = grown;
        list->capacity = capacity;
    }
    return set_text(flag, name, text, &list->items[list->n_items++]);
}

/* `name` is the flag as it was typed. */
static int set_value(const struct flag *flag, const char *name, const char *text, void *field)
{
    switch (flag->kind) {
    case FLAG_INT: return set_int(flag, name, text, field);
    case FLAG_MIB: return set_mib(flag, name, text, field);
    case FLAG_FLOAT: return set_float(flag, name, text, field);
    case FLAG_SEED: return set_seed(name, text, field);
    case FLAG_CHOICE: return set_choice(flag, name, text, field);
    case FLAG_TEXT: return set_text(flag, name, text, field);
    case FLAG_LIST: return add_text(flag, name, text, field);
    default: *(bool *)field = true; return EXIT_OK;
    }
}

/* ---- Help -------------------------------------------------------------------------------- */

static void print_flag(const struct flag *flag, const struct own_default *own)
{
    int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    width += printf("--%s", flag->name);
    if (flag->value) width += printf(" %s", flag->value);
    if (width + 2 > HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s", HELP_COLUMN - width, "");
    while (own && own->name && strcmp(own->name, flag->name) != 0) own++;
    if (own && own->name)
        printf("%.*s(%s)\n", (int)strcspn(flag->help, "("), flag->help, own->text);
    else
        puts(flag->help);
}

static void print_help(const struct usage *usage)
{
    printf("Usage: bough %s [flags] %s\n\n%s\n", usage->command, usage->synopsis, usage->about);
    for (size_t i = 0; i < usage->n_groups; i++) {
        const struct flag_group *group = &usage->groups[i];
        if (group->title) printf("\n%s:\n", group->title);
        for (const struct flag *flag = group->flags; flag->kind; flag++)
            print_flag(flag, usage->defaults);
    }
    putchar('\n');
    print_flag(&help_flag, NULL);
}

/* ---- Parsing ----------------------------------------------------------------------------- */

static void add_flag(struct parser *parser, const struct flag *flag, void *field)
{
    assert(parser->n_flags < MAX_FLAGS);
    size_t i = parser->n_flags++;
    parser->flags[i] = flag;
    parser->fields[i] = field;
    parser->options[i] = (struct option){flag->name, flag->value ? required_argument : no_argument,
                                         NULL, FIRST_LONG_CODE + (int)i};
    if (!flag->letter) return;
    char *end = strchr(parser->letters, '\0');
    end[0] = flag->letter;
    if (flag->value) end[1] = ':';
}

/* The index of the flag that getopt_long calls `code`, or n_flags, and its name as typed. */
static size_t find_flag(const struct parser *parser, int code, char *name, size_t name_size)
{
    if (code >= FIRST_LONG_CODE) {
        snprintf(name, name_size, "--%s", parser->flags[code - FIRST_LONG_CODE]->name);
        return (size_t)code - FIRST_LONG_CODE;
    }
    snprintf(name, name_size, "-%c", code > ' ' && code < 0x7F ? code : '?');
    size_t i = 0;
    while (i < parser->n_flags && (code == 0 || parser->flags[i]->letter != code)) i++;
    return i;
}

/* Acts on one result of getopt_long. `word` is the last argument that it has used up. */
static int take_flag(const struct parser *parser, const struct usage *usage, int code,
                     const char *word)
{
    char name[64];
    size_t i = find_flag(parser, code == '?' || code == ':' ? optopt : code, name, sizeof name);
    if (i == parser->n_flags)
        return fail("%s has no flag %s; see 'bough %s --help'", usage->command,
                    optopt ? name : word, usage->command);
    const struct flag *flag = parser->flags[i];
    if (code == ':') return fail("%s needs a value: %s", name, flag->value);
    if (code == '?') return fail("%s takes no value, but got '%s'", name, word);
    if (usage->given) usage->given->fields[i] = parser->fields[i];
    if (flag != &help_flag) return set_value(flag, name, optarg, parser->fields[i]);
    print_help(usage);
    exit(program_finish(EXIT_OK));
}

bool flag_given(const struct given_flags *given, const void *field)
{
    for (size_t i = 0; i < MAX_FLAGS; i++)
        if (given->fields[i] == field) return true;
    return false;
}

void flags_copy_given(const struct given_flags *given, const struct flag *flags, const void *from,
                      void *to)
{
    static const size_t sizes[] = {
        [FLAG_SWITCH] = sizeof(bool), [FLAG_INT] = sizeof(int32_t), [FLAG_FLOAT] = sizeof(float)};
    for (const struct flag *flag = flags; flag->kind; flag++) {
        assert(flag->kind < LENGTH_OF(sizes) && sizes[flag->kind]);
        const char *field = (const char *)from + flag->offset;
        if (flag_given(given, field)) memcpy((char *)to + flag->offset, field, sizes[flag->kind]);
    }
}

static void write_value(const struct flag *flag, const void *field, FILE *out)
{
    const struct list_flag *list = field;
    const struct seed_flag *seed = field;
    const char *const *text = (const char *const *)field;
    switch (flag->kind) {
    case FLAG_SWITCH: fprintf(out, "%d", *(const bool *)field); break;
    case FLAG_FLOAT: fprintf(out, "%a", *(const float *)field); break;
    case FLAG_MIB: fprintf(out, "%zu", *(const size_t *)field); break;
    case FLAG_SEED: fprintf(out, "%d %" PRIu64, seed->given, seed->value); break;
    case FLAG_TEXT: fputs(*text ? *text : "", out); break;
    case FLAG_LIST:
        for (size_t i = 0; i < list->n_items; i++) fprintf(out, "%s%c", list->items[i], '\0');
        break;
    default: fprintf(out, "%d", *(const int *)field);
    }
}

void flags_write(const struct flag *flags, const void *values, FILE *out)
{
    for (const struct flag *flag = flags; flag->kind; flag++) {
        write_value(flag, (const char *)values + flag->offset, out);
        fputc('\0', out);
    }
}

void list_flag_release(struct list_flag *list)
{
    free((void *)list->items);
}

int flags_parse(const struct usage *usage, int argc, char **argv)
{
    struct parser parser = {.letters = ":"}; /* the colon keeps getopt_long quiet */
    add_flag(&parser, &help_flag, NULL);
    for (size_t i = 0; i < usage->n_groups; i++)
        for (const struct flag *flag = usage->groups[i].flags; flag->kind; flag++)
            add_flag(&parser, flag, (char *)usage->groups[i].values + flag->offset);

    int code;
    while ((code = getopt_long(argc, argv, parser.letters, parser.options, NULL)) != -1)
        if (take_flag(&parser, usage, code, argv[optind - 1]) != EXIT_OK) exit(EXIT_BAD_INPUT);
    if (argc - optind > usage->max_operands)
        exit(fail("one argument too many: '%s' (quote text that has spaces); usage: bough %s %s",
                  argv[optind + usage->max_operands], usage->command, usage->synopsis));
    return optind;
}
