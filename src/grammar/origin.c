#include "grammar/origin.h"

#include "base/alloc.h"

#include <string.h>
#include <xxhash.h>

/* One block holds the origin and the pointers to its patterns, and then these, the trigger tokens,
 * the patterns and the text, which the digest covers in one piece. */
struct scalars {
    uint64_t kind, lenient, max_blanks, n_patterns, n_tokens, after_trigger, max_work, max_memory;
};

static char *append(char **end, const void *bytes, size_t n_bytes)
{
    char *start = *end;
    if (n_bytes > 0) memcpy(start, bytes, n_bytes);
    *end += n_bytes;
    return start;
}

bough_status origin_create(bough_grammar_kind kind, const char *text, size_t n_bytes,
                           const bough_grammar_options *options, struct origin **origin)
{
    const char *const *theirs = options->trigger_patterns;
    size_t n_patterns = options->n_trigger_patterns;
    size_t token_bytes = options->n_trigger_tokens * sizeof *options->trigger_tokens;
    size_t n_content = sizeof(struct scalars) + token_bytes + n_bytes;
    for (size_t i = 0; i < n_patterns; i++) n_content += strlen(theirs[i]) + 1;
    struct origin *made = mem_alloc(1, sizeof *made + n_patterns * sizeof *theirs + n_content);
    if (!made) return FAIL_NO_MEMORY();

    const struct scalars scalars = {
        .kind = kind,
        .lenient = options->lenient,
        .max_blanks = (uint64_t)options->max_blanks,
        .n_patterns = n_patterns,
        .n_tokens = options->n_trigger_tokens,
        .after_trigger = options->after_trigger,
        .max_work = options->max_work,
        .max_memory = options->max_memory,
    };
    const char **patterns = (const char **)(made + 1);
    char *end = (char *)(patterns + n_patterns);
    const char *content = append(&end, &scalars, sizeof scalars);
    atomic_init(&made->n_holders, 1);
    made->kind = kind;
    made->options = *options;
    made->options.trigger_tokens =
        (const bough_token *)append(&end, options->trigger_tokens, token_bytes);
    made->options.trigger_patterns = patterns;
    for (size_t i = 0; i < n_patterns; i++)
        patterns[i] = append(&end, theirs[i], strlen(theirs[i]) + 1);
    made->text = append(&end, text, n_bytes);
    made->n_bytes = n_bytes;

    const XXH128_hash_t digest = XXH3_128bits(content, n_content);
    _Static_assert(sizeof digest == sizeof made->digest, "the digest has 128 bits");
    memcpy(made->digest, &digest, sizeof digest);
    *origin = made;
    return BOUGH_OK;
}

struct origin *origin_retain(struct origin *origin)
{
    if (origin) atomic_fetch_add(&origin->n_holders, 1);
    return origin;
}

void origin_release(struct origin *origin)
{
    if (origin && atomic_fetch_sub(&origin->n_holders, 1) == 1) bough_free(origin);
}
