/* Small templates, one for each way of writing calls, and short ways to read a reply. */
#ifndef BOUGH_TESTS_DIALECTS_H
#define BOUGH_TESTS_DIALECTS_H

#include "support/test.h"

/* water_bed(bed: 1 to 9) and open_vent(wide: boolean). */
extern const char TOOLS[];

enum style { PLAIN, TAGS, BARE, LIST, BRACKETS, FENCES, XML, ASKS, FIELD, N_STYLES };

struct style_sample {
    const char *name, *template;
    const char *calls; /* water_bed(3) and, if the style has room, open_vent(true) */
};

/* All but PLAIN reason between <think> and </think>. */
extern const struct style_sample STYLES[N_STYLES];

/* `model` may be NULL. */
bough_template *style_template(bough_model *model, enum style style);

/* The defaults, with TOOLS. */
bough_reply_form_options tool_options(void);
void set_format(bough_reply_form_options *options, bough_grammar_kind kind, const char *text);

bough_reply_form *style_form(enum style style, const bough_reply_form_options *options);

/* "reasoning|content|name arguments|...", with "..." after arguments that have not closed. It is
 * the same whether it comes from the deltas or the parts. It is for bough_free(). The text is fed
 * in random pieces, or whole if `rng` is NULL. */
char *reply_summary(bough_reply_form *form, const char *text, size_t n_bytes, struct rng *rng);

/* The same for a reply that has been finished. */
char *parts_summary(bough_reply *reply);

/* Whether the form's grammar takes this for a whole reply. */
bool form_accepts(const bough_reply_form *form, const char *text, size_t n_bytes);

#endif
