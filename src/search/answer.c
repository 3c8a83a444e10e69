/* Finding the answer in a reply. */
#include "base/alloc.h"
#include "base/utf8.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

struct bough_answer_pattern {
    pcre2_code *code;
};

struct message {
    char text[256];
};

static const char *describe(int error, struct message *message)
{
    pcre2_get_error_message(error, (PCRE2_UCHAR *)message->text, sizeof message->text);
    return message->text;
}

bough_status bough_answer_pattern_compile(const char *regex, bough_answer_pattern **pattern)
{
    REQUIRE(regex);
    REQUIRE(pattern);
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)regex, PCRE2_ZERO_TERMINATED,
                      PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT, &error,
                      &offset, NULL);
    if (!code && error == PCRE2_ERROR_HEAP_FAILED) return FAIL_NO_MEMORY();
    if (!code)
        return FAIL(BOUGH_EINVAL, "%s, at offset %zu", describe(error, &(struct message){0}),
                    offset);
    bough_answer_pattern *made = mem_alloc(1, sizeof *made);
    if (!made) {
        pcre2_code_free(code);
        return FAIL_NO_MEMORY();
    }
    made->code = code;
    *pattern = made;
    return BOUGH_OK;
}

void bough_answer_pattern_free(bough_answer_pattern *pattern)
{
    if (!pattern) return;
    pcre2_code_free(pattern->code);
    bough_free(pattern);
}

/* PCRE2's own limit starts again at each place in the text, so it does not bound the whole. */
enum { LEAST_STEPS = 1 << 21, STEPS_A_BYTE = 64, MAX_HEAP_KIB = 64 << 10 };

static int take_step(pcre2_callout_block *block, void *n_left)
{
    (void)block;
    return --*(int64_t *)n_left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

/* Narrows [*from, *to) to the last match, since a worked reply ends with its result. No match
 * leaves it empty. */
static bough_status find_last_match(const pcre2_code *code, pcre2_match_data *match,
                                    pcre2_match_context *context, const char *text, size_t *from,
                                    size_t *to)
{
    size_t n_bytes = *to;
    int64_t n_steps_left = LEAST_STEPS + STEPS_A_BYTE * (int64_t)n_bytes;
    pcre2_set_callout(context, take_step, &n_steps_left);
    pcre2_set_heap_limit(context, MAX_HEAP_KIB);
    *to = 0;
    for (size_t at = 0; at < n_bytes;) {
        int n_groups = pcre2_match(code, (PCRE2_SPTR)text, n_bytes, at,
                                   PCRE2_NOTEMPTY | PCRE2_NO_UTF_CHECK, match, context);
        if (n_groups == PCRE2_ERROR_NOMATCH) break;
        if (n_groups == PCRE2_ERROR_NOMEMORY) return FAIL_NO_MEMORY();
        if (n_groups < 0)
            return FAIL(BOUGH_ELIMIT, "the answer's pattern gave up: %s",
                        describe(n_groups, &(struct message){0}));
        const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(match);
        size_t group = n_groups > 1; /* it counts up to the last group that took part */
        while (bounds[2 * group] == PCRE2_UNSET) group++;
        *from = bounds[2 * group];
        *to = bounds[2 * group + 1];
        at = bounds[1];
    }
    return BOUGH_OK;
}

static bool is_blank(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

bough_status bough_answer_find(const bough_answer_pattern *pattern, const char *text,
                               size_t n_bytes, const char **answer, size_t *n_answer_bytes)
{
    if (n_bytes > 0) REQUIRE(text);
    REQUIRE(answer);
    REQUIRE(n_answer_bytes);
    *answer = NULL;
    *n_answer_bytes = 0;
    size_t from = 0, to = n_bytes;
    if (pattern) {
        size_t n_valid = utf8_valid_prefix(text, n_bytes);
        if (n_valid < n_bytes)
            return FAIL(BOUGH_EINVAL, "the text is not UTF-8 at byte %zu", n_valid);
        pcre2_match_data *match = pcre2_match_data_create_from_pattern(pattern->code, NULL);
        pcre2_match_context *context = pcre2_match_context_create(NULL);
        bough_status status = match && context
                                  ? find_last_match(pattern->code, match, context, text, &from, &to)
                                  : FAIL_NO_MEMORY();
        pcre2_match_context_free(context);
        pcre2_match_data_free(match);
        TRY(status);
    }
    while (from < to && is_blank(text[from])) from++;
    while (from < to && is_blank(text[to - 1])) to--;
    if (from >= to) return BOUGH_OK;
    *answer = text + from;
    *n_answer_bytes = to - from;
    return BOUGH_OK;
}
