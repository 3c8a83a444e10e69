/* Flags are described once, in tables, from which they are parsed and --help is printed. */
#ifndef BOUGH_CLI_FLAGS_H
#define BOUGH_CLI_FLAGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum flag_kind {
    FLAG_END,    /* ends a table: {0} */
    FLAG_SWITCH, /* bool */
    FLAG_TEXT,   /* const char *, never empty */
    FLAG_LIST,   /* struct list_flag: a FLAG_TEXT that may be given `max` times */
    FLAG_INT,    /* int32_t from `min` to `max` */
    FLAG_MIB,    /* size_t bytes, given in MiB from `min` to `max` */
    FLAG_FLOAT,  /* float from `min` to `max` */
    FLAG_SEED,   /* struct seed_flag */
    FLAG_CHOICE  /* an enum: the index of the word in `value`, which reads "all|vote|logprob" */
};

struct list_flag {
    const char **items; /* see list_flag_release() */
    size_t n_items, capacity;
};

struct seed_flag {
    bool given;
    uint64_t value;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that tables read best */
struct flag {
    char letter;       /* or 0 */
    const char *name;  /* without the dashes */
    const char *value; /* what --help calls its value; NULL for a switch */
    const char *help;
    enum flag_kind kind;
    size_t offset; /* of its field in the group's struct; named in a table, as `.offset =` */
    double min, max;
};

struct flag_group {
    const char *title; /* NULL goes on under the last one */
    const struct flag *flags;
    void *values; /* a struct that holds the defaults, and gets the values */
};

enum { MAX_FLAGS = 128 };

/* The fields that flags have set, for a command whose defaults are known only later. */
struct given_flags {
    const void *fields[MAX_FLAGS];
};

/* For a shared flag that has another default in one command: what --help puts in its brackets. */
struct own_default {
    const char *name, *text;
};

struct usage {
    const char *command;  /* "run" */
    const char *synopsis; /* "-m MODEL [PROMPT]" */
    const char *about;    /* a paragraph, with its line breaks */
    const struct flag_group *groups;
    size_t n_groups;
    int max_operands;
    struct given_flags *given;          /* may be NULL */
    const struct own_default *defaults; /* likewise; they end in {0} */
};

/* Parses argv[1...], and returns the index of the first operand; they are moved to the end.
 * Exits after --help, and with a message after a mistake, so call it before allocating. */
int flags_parse(const struct usage *usage, int argc, char **argv);

bool flag_given(const struct given_flags *given, const void *field);

/* Copies what was given from one struct to another, for a table of switches and numbers. */
void flags_copy_given(const struct given_flags *given, const struct flag *flags, const void *from,
                      void *to);

/* Writes a table's values, so that different ones give different bytes. */
void flags_write(const struct flag *flags, const void *values, FILE *out);

void list_flag_release(struct list_flag *list);

/* Reads a number as FLAG_FLOAT does: all of the text, in decimal. */
bool read_decimal(const char *text, double *number);

#endif
