/* A seeded run of every operation on every kind of memory, with a small cache and few sequences.
 * After each move the tree is checked against its twins. */
#include "engine/model.h"
#include "tree/twins.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { N_CELLS = 256, N_MOVES = 260 };

static struct rng rng;
static bough_tree_options options;

/* ---- Moves that decode nothing ----------------------------------------------------------- */

static void add_branch(const struct twin *parent)
{
    struct twin *twin = find(0);
    if (!twin) return;
    if (parent) {
        *twin = *parent;
        twin->handle = fork_of(parent->handle);
        twin->parent = parent->handle;
        twin->forked_at = now;
        twin->fork_head = parent->start + parent->n_decoded;
        twin->last_move = 0;
    } else {
        *twin = (struct twin){.start = rng_int(&rng, 0, 1) * 100, .forked_at = now};
        bough_sampling greedy = seeded(1);
        greedy.temperature = 0;
        bough_root_options root = {sizeof root, &greedy, .start_position = twin->start};
        assert_ok(bough_branch_create(tree, &root, &twin->handle));
        twin->place.metrics = metrics_of(twin->handle);
    }
}

static void prune_subtree(struct twin *top)
{
    assert_ok(bough_branch_prune_subtree(tree, top->handle));
    top->handle = 0;
    for (int round = 0; round < N_TWINS; round++)
        for (EACH_LIVE(twin))
            if (twin->parent && !find(twin->parent)) twin->handle = 0;
}

static void prune(struct twin *twin)
{
    bool refused = has_children(twin);
    assert_fails(bough_branch_prune(tree, twin->handle), refused ? BOUGH_ECHILDREN : BOUGH_OK, "");
    if (!refused) twin->handle = 0;
}

static void keep_only(struct twin *winner)
{
    assert_ok(bough_branch_keep_only(tree, winner->handle));
    for (EACH_LIVE(twin))
        if (twin != winner) twin->handle = 0;
    winner->parent = 0;
    winner->fork_head = 0;
}

static void fast_forward(struct twin *child)
{
    if (!child->parent) return;
    struct twin *parent = find(child->parent), old = *parent;
    bough_status expected = has_children(child)                    ? BOUGH_ECHILDREN
                            : parent->last_move > child->forked_at ? BOUGH_EDIVERGED
                                                                   : BOUGH_OK;
    assert_fails(bough_branch_fast_forward(tree, parent->handle, child->handle), expected, "");
    if (expected != BOUGH_OK) return;
    *parent = *child;
    parent->handle = old.handle;
    parent->parent = old.parent;
    parent->forked_at = old.forked_at;
    parent->fork_head = MIN(old.fork_head, child->fork_head);
    parent->last_move = child->last_move ? now : old.last_move;
    child->handle = 0;
    compare(parent);
    seen.forwarded++;
}

static void set_form(struct twin *twin)
{
    /* They are too long to be completed. */
    static const struct {
        const char *form, *gbnf;
    } forms[] = {{NULL, ""},
                 {"?, the cat. ", "root ::= ([a-z] \", the cat. \"){500}"},
                 {"ok ??:123", "root ::= (\"ok \" [a-z]{2} \":123\"){500}"}};
    int which = rng_int(&rng, 0, COUNT_OF(forms) - 1);
    set_gbnf(twin->handle, forms[which].gbnf);
    twin->place.form = forms[which].form;
    twin->place.n_bytes = 0;
}

/* The forms bring these stop strings about. */
static void track(struct twin *twin)
{
    static const char *const stops[] = {NULL, "e c", ",", "k ", "a", ":1"};
    twin->place.stop = stops[rng_int(&rng, 0, COUNT_OF(stops) - 1)];
    twin->place.first_tracked = twin->n_tokens;
    if (twin->place.stop)
        set_tracker(twin->handle, (bough_tracker_options){.stops = &twin->place.stop,
                                                          .n_stops = 1,
                                                          .unit = BOUGH_UNIT_LINE});
    else
        assert_ok(bough_branch_set_tracker(tree, twin->handle, NULL));
}

static void set_bias(struct twin *twin)
{
    bough_bias_entry entries[30];
    size_t n = rng_int(&rng, 0, 3) ? COUNT_OF(entries) : 0;
    memset(twin->bias, 0, sizeof twin->bias);
    for (size_t i = 0; i < n; i++) {
        float value = i % 3 ? (float)rng_int(&rng, -8, 8) / 4 : -INFINITY;
        entries[i] = (bough_bias_entry){rng_int(&rng, 0, TINY_VOCAB - 1), value};
        twin->bias[entries[i].token] += value;
    }
    assert_ok(bough_branch_set_bias(tree, twin->handle, entries, n));
}

static void accept(struct twin *twin)
{
    if (twin->n_tokens >= MAX_LENGTH) return;
    compare(twin);
    if (info_of(twin->handle).logits_dropped) return;
    bough_token token = rng_int(&rng, 0, 2) ? rng_int(&rng, 0, TINY_VOCAB - 1) : token_for("\n");
    if (!may_accept(twin, token)) {
        assert_fails(bough_branch_accept(tree, twin->handle, token), BOUGH_ENOTOKEN, "");
        seen.refused++;
    }
    for (int i = 0; i < TINY_VOCAB && !may_accept(twin, token); i++)
        token = (token + 1) % TINY_VOCAB;
    if (!may_accept(twin, token)) return;
    assert_ok(bough_branch_accept(tree, twin->handle, token));
    note_accept(twin, token);
}

static void rewind_some(struct twin *twin)
{
    int n = twin->n_tokens -
            rng_int(&rng, 0, rng_int(&rng, 0, 2) ? MIN(twin->n_tokens, 6) : twin->n_tokens);
    bool refused = n > 0 && twin->in_block[n - 1];
    assert_fails(bough_branch_rewind(tree, twin->handle, (size_t)n),
                 refused ? BOUGH_EINVAL : BOUGH_OK, "");
    if (refused || n == twin->n_tokens) return;
    twin->place = twin->before[n];
    twin->n_tokens = n;
    twin->n_decoded = MIN(twin->n_decoded, n);
    twin->fork_head = MIN(twin->fork_head, twin->start + twin->n_decoded);
    twin->last_move = now;
    twin->poisoned = info_of(twin->handle).poisoned;
    seen.rewound++;
    if (rng_int(&rng, 0, 1)) compare(twin);
}

/* ---- Decodes ----------------------------------------------------------------------------- */

static void plan_a_fault(void)
{
    int fault = rng_int(&rng, 0, 14), pass = spy.n_passes + rng_int(&rng, 1, 3);
    spy.abort_in_pass = fault == 0 ? pass : 0;
    spy.abort_after_pass = fault == 1 ? pass : 0;
    spy.fail_pass = fault == 2 ? pass : 0;
}

/* Whether the call went through. Only a recurrent state under keep_cells can be poisoned. */
static bool survived(bough_status status)
{
    bool planned = spy.abort_in_pass || spy.abort_after_pass || spy.fail_pass;
    spy.abort_in_pass = spy.abort_after_pass = spy.fail_pass = 0;
    bool fault = planned && (status == BOUGH_EABORTED || status == BOUGH_EENGINE);
    if (!fault && status != BOUGH_EFULL) assert_ok(status);
    seen.full += status == BOUGH_EFULL;
    seen.aborted += fault;
    for (EACH_LIVE(twin)) {
        bool poisoned = info_of(twin->handle).poisoned;
        assert_true(!poisoned || twin->poisoned ||
                    (status != BOUGH_OK && options.keep_cells && kind >= TINY_RECURRENT));
        seen.poisoned += poisoned && !twin->poisoned;
        twin->poisoned = poisoned;
    }
    return status == BOUGH_OK;
}

static void replay(struct twin *twin)
{
    plan_a_fault();
    if (!survived(bough_branch_replay(tree, twin->handle))) return;
    assert_true(info_of(twin->handle).resident && !twin->poisoned);
    compare(twin);
}

/* Some of the twins that can go on. */
static size_t choose(bough_branch *handles)
{
    size_t n = 0;
    int odds = rng_int(&rng, 1, 4);
    for (EACH_LIVE(twin))
        if (!twin->poisoned && twin->n_tokens < MAX_LENGTH && rng_int(&rng, 1, 4) <= odds)
            handles[n++] = twin->handle;
    seen.waves += n > (size_t)options.n_sequences;
    return n;
}

/* Fresh runs are most of this test's time, and a wrong cell stays wrong for a later one to find. */
static void compare_one_of(const bough_branch *handles, size_t n)
{
    if (n > 0) compare(find(handles[rng_int(&rng, 0, (int)n - 1)]));
}

static void decode(void)
{
    bough_branch handles[N_TWINS];
    bough_run runs[N_TWINS];
    size_t n_runs = choose(handles);
    int longest = rng_int(&rng, 0, 1) ? 1 : MAX_RUN;
    for (size_t run = 0; run < n_runs; run++) {
        struct twin *twin = find(handles[run]);
        int n = rng_int(&rng, 1, longest);
        for (int i = twin->n_tokens; i < twin->n_decoded + n; i++)
            twin->tokens[i] = rng_int(&rng, 0, TINY_VOCAB - 1);
        runs[run] = (bough_run){twin->handle, twin->tokens + twin->n_decoded, .n_tokens = n};
    }

    plan_a_fault();
    bough_status status = bough_tree_decode(tree, runs, n_runs);
    /* Any one branch fits the cache. */
    if (!options.keep_cells && (n_runs == 1 || n_runs > (size_t)options.n_sequences))
        assert_int_not_equal(status, BOUGH_EFULL);
    if (!survived(status)) return;
    for (size_t i = 0; i < n_runs; i++) note_decode(find(handles[i]), (int)runs[i].n_tokens);
    compare_one_of(handles, n_runs);
}

static void step(void)
{
    bough_branch handles[N_TWINS];
    bough_token tokens[N_TWINS];
    size_t n = choose(handles);
    for (size_t i = 0; i < n; i++) {
        bough_branch_info info = info_of(handles[i]);
        if (!info.has_logits && info.n_pending == 0) handles[i] = 0;
    }
    plan_a_fault();
    bough_status status = bough_tree_generate(tree, handles, n, tokens);
    if (!survived(status == BOUGH_ENOTOKEN ? BOUGH_OK : status)) return;
    for (size_t i = 0; i < n; i++) {
        if (!handles[i]) continue;
        struct twin *twin = find(handles[i]);
        note_decode(twin, twin->n_tokens - twin->n_decoded);
        if (tokens[i] != BOUGH_NO_TOKEN) note_accept(twin, tokens[i]);
    }
}

static void jump(void)
{
    bough_branch handles[N_TWINS];
    size_t n = choose(handles), n_forced[N_TWINS];
    unsigned flags = rng_int(&rng, 0, 2) ? 0 : BOUGH_JUMP_NO_DECODE;
    plan_a_fault();
    if (!survived(bough_tree_jump_forward(tree, handles, n, flags, NULL, n_forced))) return;

    for (size_t i = 0; i < n; i++) {
        struct twin *twin = find(handles[i]);
        const bough_token *forced;
        size_t n_new;
        assert_ok(
            bough_branch_get_tokens(tree, handles[i], (size_t)twin->n_tokens, &forced, &n_new));
        assert_int_equal(n_new, n_forced[i]);
        for (size_t j = 0; j < n_new; j++) {
            assert_false(twin_boundary(twin).stopped);
            note_accept(twin, forced[j]);
        }
        seen.jumped += n_new > 0;
        if (!flags) note_decode(twin, twin->n_tokens - twin->n_decoded);
    }
    compare_one_of(handles, n);
}

static void place(struct twin *twin)
{
    if (twin->poisoned || twin->n_tokens >= MAX_LENGTH || twin->n_tokens > twin->n_decoded) return;
    int n_rows = rng_int(&rng, 1, MAX_RUN - 4), n_after = rng_int(&rng, 0, 3),
        first = twin->n_tokens;
    bough_token *tokens = twin->tokens + first;
    for (int i = 0; i < n_rows + n_after; i++) tokens[i] = i < n_rows ? ROW(i) : words(1)[i];
    const bough_segment stream[] = {
        {.rows = row_of(ROW(0)), .n = (size_t)n_rows, .width = TINY_WIDTH},
        {tokens + n_rows, .n = (size_t)n_after}};
    plan_a_fault();
    if (!survived(bough_branch_place(tree, twin->handle, stream, 2, 0, NULL, 0))) return;
    note_decode(twin, n_rows + n_after);
    for (int i = 0; i < n_rows - 1; i++) twin->in_block[first + i] = true;
    assert_true(info_of(twin->handle).has_logits);
    compare(twin);
    seen.placed++;
}

/* ---- Snapshots --------------------------------------------------------------------------- */

/* Lists the twins below `parent` as a snapshot has them: depth first, oldest first. */
static size_t list_below(bough_branch parent, struct twin **list, size_t n)
{
    for (int born = 0; born <= now; born++)
        for (EACH_LIVE(twin))
            if (twin->parent == parent && twin->forked_at == born) {
                list[n] = twin;
                n = list_below(twin->handle, list, n + 1);
            }
    return n;
}

/* The loaded branches take the old ones' place, in this tree or in a new one. */
static void save_and_load(void)
{
    struct twin *list[N_TWINS];
    size_t n = list_below(0, list, 0), n_bytes;
    void *bytes;
    bough_snapshot *snapshot;
    assert_ok(bough_tree_save_memory(tree, NULL, &bytes, &n_bytes));
    assert_ok(bough_snapshot_open_memory(bytes, n_bytes, &snapshot));
    bool anew = rng_int(&rng, 0, 1);
    if (anew) rig_open(bough_model_retain(model), options);
    bough_branch loaded[N_TWINS];
    assert_ok(bough_tree_load(tree, snapshot, loaded));
    bough_snapshot_free(snapshot);
    bough_free(bytes);

    for (size_t i = 0; i < n && !anew; i++)
        if (!list[i]->parent) assert_ok(bough_branch_prune_subtree(tree, list[i]->handle));
    for (size_t i = 0; i < n; i++) {
        for (size_t below = i + 1; below < n; below++)
            if (list[below]->parent == list[i]->handle) list[below]->parent = loaded[i];
        list[i]->handle = loaded[i];
        list[i]->poisoned = false;
    }
    seen.loaded++;
}

/* ---- The run ----------------------------------------------------------------------------- */

static void move(void)
{
    struct twin *twin = &twins[rng_int(&rng, 0, N_TWINS - 1)];
    for (int i = 0; i < 20 && !twin->handle; i++) twin = &twins[rng_int(&rng, 0, N_TWINS - 1)];
    if (twin->handle && rng_int(&rng, 0, 15) == 0) track(twin);
    int roll = rng_int(&rng, 0, 159);
    if (!twin->handle || roll < 2)
        add_branch(NULL);
    else if (roll < 5 || (twin->poisoned && roll < 50))
        replay(twin);
    else if (roll < 29)
        add_branch(twin);
    else if (roll < 37)
        prune(twin);
    else if (roll < 39)
        prune_subtree(twin);
    else if (roll < 40)
        keep_only(twin);
    else if (roll < 49)
        fast_forward(twin);
    else if (roll < 57)
        accept(twin);
    else if (roll < 95)
        decode();
    else if (roll < 102)
        set_form(twin);
    else if (roll < 107)
        set_bias(twin);
    else if (roll < 115)
        jump();
    else if (roll < 133)
        rewind_some(twin);
    else if (roll < 137)
        assert_ok(bough_branch_drop_logits(tree, twin->handle));
    else if (roll < 141)
        place(twin);
    else if (roll < 144)
        save_and_load();
    else
        step();
}

static void run(bough_tree_options chosen)
{
    options = chosen;
    options.n_cells = N_CELLS;
    options.n_batch = 24;
    options.n_microbatch = 16;

    options.checkpoint_interval = 20;
    rig_open(tiny_model_with_text(kind), options);
    memset(twins, 0, sizeof twins);
    printf("%s, kernels %s\n", tiny_kind_name(kind), pressure().kernels);
    for (now = 1; now <= N_MOVES; now++) {
        move();
        check_all();
    }
    for (EACH_LIVE(twin)) compare(twin);
    for (EACH_LIVE(twin))
        if (!twin->parent) prune_subtree(twin);
    check_all();
    bough_tree_info left = pressure();
    assert_true(left.n_sequences_used == 0 && left.n_parked_bytes == 0 && left.n_logits_bytes == 0);
    expect_free_cells_usable();
}

TEST(every_branch_matches_a_fresh_run_and_pressure_is_exact)
{
    rng = rng_start(4);
    for (kind = 0; kind < N_TINY_KINDS; kind++) {
        run((bough_tree_options){.n_sequences = 3, .n_threads = kind == TINY_PLAIN ? 2 : 1});
        run((bough_tree_options){.n_sequences = 7, .keep_cells = true, .kernels = "off"});
        run((bough_tree_options){
            .n_sequences = rng_int(&rng, 1, 4), .max_parked_bytes = 40000, .max_logits_bytes = 1});
    }
    printf("%d compared, %d full, %d aborted, %d poisoned, %d recomputed, %d in waves, %d loaded\n",
           seen.compared, seen.full, seen.aborted, seen.poisoned, seen.recomputed, seen.waves,
           seen.loaded);
    CHECK(seen.tipped < seen.compared / 50, "%d results with experts were off", seen.tipped);
    assert_true(seen.compared > 1000 && seen.full > 10 && seen.parked > 1000 && seen.waves > 100);
    CHECK(seen.aborted > 10 && seen.poisoned > 0 && seen.forwarded > 10, "%d forwarded",
          seen.forwarded);
    assert_true(seen.refused > 10 && seen.jumped > 10 && seen.swayed > 100);
    assert_true(seen.rewound > 100 && seen.recomputed > 50 && seen.placed > 20 && seen.loaded > 20);
    CHECK(seen.stopped > 100 && seen.lines > 100, "%d stopped, %d lines", seen.stopped, seen.lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_branch_matches_a_fresh_run_and_pressure_is_exact),
    };
    return RUN(tests);
}
