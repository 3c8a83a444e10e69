#include "tree/twins.h"

#include "engine/model.h"

#include <math.h>
#include <string.h>

struct twin twins[N_TWINS];
int now;
enum tiny_kind kind;
struct seen seen;

struct twin *live_from(struct twin *twin)
{
    while (twin < twins + N_TWINS && !twin->handle) twin++;
    return twin < twins + N_TWINS ? twin : NULL;
}

struct twin *find(bough_branch handle)
{
    for (size_t i = 0; i < N_TWINS; i++)
        if (twins[i].handle == handle) return &twins[i];
    return NULL;
}

bool has_children(const struct twin *parent)
{
    for (EACH_LIVE(twin))
        if (twin->parent == parent->handle) return true;
    return false;
}

/* How many bytes the token adds to the twin's text, or -1 if its form has no place for it. */
static int fit(const struct twin *twin, bough_token token)
{
    if (!twin->place.form) return 0;
    if (bough_token_is_end(model, token)) return -1;
    const char *bytes;
    size_t n_bytes;
    assert_ok(bough_token_get_bytes(model, token, &bytes, &n_bytes));
    for (size_t i = 0; i < n_bytes; i++) {
        char wanted = twin->place.form[(twin->place.n_bytes + i) % strlen(twin->place.form)];
        if (wanted == '?' ? bytes[i] < 'a' || bytes[i] > 'z' : bytes[i] != wanted) return -1;
    }
    return (int)n_bytes;
}

static void check_mask(const struct twin *twin)
{
    float logits[TINY_VOCAB] = {0};
    assert_ok(bough_branch_apply_mask(tree, twin->handle, logits, TINY_VOCAB));
    for (bough_token token = 0; token < TINY_VOCAB; token++)
        CHECK((logits[token] == 0) == (fit(twin, token) >= 0), "move %d, token %d", now, token);
}

bool may_accept(const struct twin *twin, bough_token token)
{
    return fit(twin, token) >= 0 && twin->bias[token] > -INFINITY;
}

/* All twins are greedy. */
static void check_pick(const struct twin *twin)
{
    float plain[TINY_VOCAB], biased[TINY_VOCAB];
    const float *logits = logits_of(twin->handle);
    for (bough_token token = 0; token < TINY_VOCAB; token++) {
        plain[token] = fit(twin, token) >= 0 ? logits[token] : -INFINITY;
        biased[token] = plain[token] + twin->bias[token];
    }
    bough_token best = best_in(biased), token = best;
    assert_fails(bough_branch_sample(tree, twin->handle, &token),
                 may_accept(twin, best) ? BOUGH_OK : BOUGH_ENOTOKEN, "");
    CHECK(token == best, "move %d picks %d, not %d", now, token, best);
    seen.swayed += best != best_in(plain);
}

void note_accept(struct twin *twin, bough_token token)
{
    assert_true(may_accept(twin, token));
    twin->before[twin->n_tokens] = twin->place;
    twin->in_block[twin->n_tokens] = false;
    twin->accepted[twin->n_tokens] = true;
    twin->tokens[twin->n_tokens++] = token;
    twin->place.n_bytes += (size_t)fit(twin, token);
    twin->place.metrics = metrics_of(twin->handle);
    twin->last_move = now;
}

void note_decode(struct twin *twin, int n_tokens)
{
    static int n_cells_ever;
    for (int i = 0; i < n_tokens; i++) twin->cells[twin->n_decoded++] = n_cells_ever++;
    for (; twin->n_tokens < twin->n_decoded; twin->n_tokens++) {
        twin->before[twin->n_tokens] = twin->place;
        twin->in_block[twin->n_tokens] = twin->accepted[twin->n_tokens] = false;
    }
    if (n_tokens > 0) twin->last_move = now;
}

/* The cells of the twins, each counted once. Cells are only ever shared from the start. */
static int count_cells(bool resident_only)
{
    int n_cells = 0;
    for (EACH_LIVE(twin)) {
        if (resident_only && !info_of(twin->handle).resident) continue;
        int n_shared = 0;
        for (EACH_LIVE(other)) {
            if (other >= twin || (resident_only && !info_of(other->handle).resident)) continue;
            int n = 0;
            while (n < MIN(twin->n_decoded, other->n_decoded) && twin->cells[n] == other->cells[n])
                n++;
            n_shared = MAX(n_shared, n);
        }
        n_cells += twin->n_decoded - n_shared;
    }
    return n_cells;
}

static size_t tracked_bytes(const struct twin *twin, int index, const char **bytes)
{
    if (!twin->accepted[index]) return 0;
    const struct token_table *table = &model->tokens;
    size_t n_bytes;
    *bytes = table_bytes(table, twin->tokens[index], &n_bytes);
    return table_is_silent(table, twin->tokens[index]) ? 0 : n_bytes;
}

/* No token but "\n" itself has a line break. */
bough_boundary twin_boundary(const struct twin *twin)
{
    static char text[MAX_TOKENS * 8];
    static bough_text_cursor places[sizeof text];
    bough_boundary found = {.has_tracker = twin->place.stop != NULL};
    if (!twin->place.stop) return found;
    size_t n = 0, line = 0;
    for (int i = twin->place.first_tracked; i < twin->n_tokens; i++) {
        const char *bytes = "";
        for (size_t at = 0, n_bytes = tracked_bytes(twin, i, &bytes); at < n_bytes; at++, n++) {
            text[n] = bytes[at];
            places[n] = (bough_text_cursor){(size_t)i, at};
        }
        text[n] = '\0';
        if (*bytes != '\n' || line + strspn(text + line, " \n") == n) continue;
        found.n_units++;
        found.unit_end.token = (size_t)i + 1;
        line = n;
    }
    const char *stop = memmem(text, n, twin->place.stop, strlen(twin->place.stop));
    found.stopped = stop != NULL;
    if (stop) found.stop_start = places[stop - text];
    return found;
}

static void check_boundary(const struct twin *twin)
{
    const bough_boundary got = boundary_of(twin->handle), expected = twin_boundary(twin);
    CHECK(got.has_tracker == expected.has_tracker && got.n_units == expected.n_units &&
              got.stopped == expected.stopped,
          "move %d", now);
    if (got.n_units) assert_memory_equal(&got.unit_end, &expected.unit_end, sizeof got.unit_end);
    const bough_text_cursor *start = &got.stop_start;
    assert_memory_equal(start, &expected.stop_start, sizeof *start);
    seen.stopped += got.stopped;
    seen.lines += got.n_units > 0;
}

static void check_twin(const struct twin *twin, const bough_branch_info *info)
{
    assert_true(info->parent == twin->parent && info->poisoned == twin->poisoned);
    assert_int_equal(info->position, twin->start + twin->n_decoded);
    assert_int_equal(info->fork_head, twin->fork_head);
    const bough_token *tokens;
    size_t n;
    assert_ok(bough_branch_get_tokens(tree, twin->handle, 0, &tokens, &n));
    assert_int_equal(n, twin->n_tokens);
    for (size_t i = 0; i < n; i++)
        assert_int_equal(tokens[i], MAX(twin->tokens[i], BOUGH_NO_TOKEN));
    bough_metrics metrics = metrics_of(twin->handle);
    assert_memory_equal(&metrics, &twin->place.metrics, sizeof metrics);
    check_mask(twin);
    check_boundary(twin);
    if (info->has_logits && !info->logits_dropped) check_pick(twin);
}

void check_all(void)
{
    int n_branches = 0, n_resident = 0;
    for (EACH_LIVE(twin)) {
        bough_branch_info info = info_of(twin->handle);
        check_twin(twin, &info);
        n_branches++;
        n_resident += info.resident;
    }
    bough_tree_info info = pressure();
    assert_int_equal(info.n_branches, n_branches);
    assert_int_equal(info.n_resident, n_resident);
    /* In between are the cells of parked branches that are still in the cache. */
    assert_true(info.n_cells_used >= count_cells(true) && info.n_cells_used <= count_cells(false));
    expect_engine_agrees();
    seen.parked += n_resident < n_branches;
}

void compare(const struct twin *twin)
{
    bough_branch_info info = info_of(twin->handle);
    const float *logits;
    bough_status status = bough_branch_get_logits(tree, twin->handle, &logits);
    if (info.logits_dropped && (status == BOUGH_EFULL || twin->poisoned)) return;
    bool after_row = twin->n_tokens > 0 && twin->tokens[twin->n_tokens - 1] < 0;
    if (twin->n_decoded < twin->n_tokens || twin->n_tokens == 0 ||
        (after_row && !info.has_logits)) {
        assert_fails(status, BOUGH_ENOLOGITS, "");
        return;
    }
    assert_ok(status);
    float off = distance(logits, fresh_logits(twin->tokens, (size_t)twin->n_tokens, twin->start));
    /* Rounding can tip a near tie between experts, in either run, which moves logits any
     * distance. So those results are counted, and must be few. */
    CHECK(off < TOLERANCE || kind == TINY_EXPERTS, "move %d: the logits are %g off", now, off);
    seen.tipped += off >= TOLERANCE;
    seen.compared++;
    seen.recomputed += info.logits_dropped;
}
