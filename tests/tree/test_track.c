/* S9: trackers on branches. tests/track has what they find in a text. */
#include "base/alloc.h"
#include "tree/rig.h"

#include <stdio.h>
#include <string.h>

static void open_tree(void)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256, .n_sequences = 4);
}

static void stop_at(bough_branch branch, const char *stop)
{
    set_tracker(branch, (bough_tracker_options){.stops = &stop, .n_stops = 1});
}

static void track_units(bough_branch branch, bough_unit unit)
{
    set_tracker(branch, (bough_tracker_options){.unit = unit});
}

/* A token for each byte. */
static void type(bough_branch branch, const char *text)
{
    for (; *text; text++) ACCEPT(branch, (char[]){*text, '\0'});
}

static void read_word(bough_branch branch, const char *spelling)
{
    assert_ok(bough_tree_flush(tree, &branch, 1));
    assert_ok(bough_branch_decode(tree, branch, token_for(spelling)));
}

static const char *text_at(bough_branch branch, bough_text_cursor *cursor, unsigned flags)
{
    const char *text;
    assert_ok(bough_branch_get_text(tree, branch, cursor, flags, &text, &(size_t){0}));
    return text;
}

static const char *after_unit(bough_branch branch)
{
    bough_text_cursor cursor = boundary_of(branch).unit_end;
    return text_at(branch, &cursor, 0);
}

/* ---- Stop strings ------------------------------------------------------------------------ */

TEST(b14_no_part_of_a_stop_string_is_streamed)
{
    open_tree();
    bough_branch root = prompt(0);
    stop_at(root, "===>");
    const char *text = "one ==> two ===> three";
    char streamed[32], *end = streamed;
    bough_text_cursor cursor = {0};
    for (size_t i = 0; text[i]; i++) {
        ACCEPT(root, (char[]){text[i], '\0'});
        end = stpcpy(end, text_at(root, &cursor, BOUGH_TEXT_STOP));
        assert_int_equal(boundary_of(root).stopped, i >= 15);
        if (i == 5) assert_string_equal(streamed, "one ");
        if (i == 6) assert_string_equal(streamed, "one ==>");
    }
    assert_string_equal(streamed, "one ==> two ");
    assert_string_equal(text_at(root, &cursor, BOUGH_TEXT_STOP | BOUGH_TEXT_FINAL), "");
    assert_string_equal(text_at(root, NULL, BOUGH_TEXT_STOP), "one ==> two ");
    assert_string_equal(text_at(root, &cursor, 0), "===> three");
    assert_string_equal(text_at(root, &cursor, BOUGH_TEXT_STOP), "");
    assert_int_equal(cursor.token, strlen(text));
}

TEST(s9_a_stop_string_starts_and_ends_inside_tokens)
{
    open_tree();
    bough_branch root = prompt(0);
    set_tracker(root,
                (bough_tracker_options){.stops = (const char *[]){"x", "he c"}, .n_stops = 2});
    bough_text_cursor cursor = {0};
    ACCEPT(root, "a", " the");
    assert_string_equal(text_at(root, &cursor, BOUGH_TEXT_STOP), "a t");
    assert_string_equal(text_at(root, NULL, BOUGH_TEXT_STOP | BOUGH_TEXT_FINAL), "a the");
    ACCEPT(root, "<|mark|>", " cat", "x");
    assert_string_equal(text_at(root, &cursor, BOUGH_TEXT_STOP), "");
    bough_boundary boundary = boundary_of(root);
    assert_true(boundary.stopped && boundary.stop == 1);
    assert_true(boundary.stop_start.token == 1 && boundary.stop_start.byte == 2);
}

TEST(s9_characters_stay_whole_around_a_stop_string)
{
    open_tree();
    bough_branch root = prompt(0), broken;
    stop_at(root, "本");
    bough_text_cursor cursor = {0};
    type(root, "a\xE6\x9C"); /* both 木 and 本 start so */
    assert_string_equal(text_at(root, &cursor, BOUGH_TEXT_STOP), "a");
    broken = fork_of(root);
    type(root, "\xA8本");
    assert_string_equal(text_at(root, &cursor, BOUGH_TEXT_STOP), "木");
    type(broken, "本");
    assert_string_equal(text_at(broken, NULL, BOUGH_TEXT_STOP), "a\uFFFD");
}

TEST(s9_control_and_end_tokens_have_no_text)
{
    open_tree();
    bough_branch root = prompt(0);
    set_tracker(root, (bough_tracker_options){.stops = (const char *[]){"<", END}, .n_stops = 2});
    ACCEPT(root, "<|mark|>", END);
    assert_false(boundary_of(root).stopped);
    ACCEPT(root, "<tool>");
    assert_string_equal(text_at(root, NULL, BOUGH_TEXT_STOP | BOUGH_TEXT_CONTROL), "<|mark|>" END);
}

TEST(s9_without_a_tracker_nothing_is_found)
{
    open_tree();
    bough_branch root = prompt(0);
    stop_at(root, "a");
    type(root, "bab");
    assert_ok(bough_branch_set_tracker(tree, root, NULL));
    bough_boundary boundary = boundary_of(root);
    assert_true(!boundary.has_tracker && !boundary.stopped && boundary.unit_end.token == 0);
    assert_string_equal(text_at(root, NULL, BOUGH_TEXT_STOP), "bab");
    assert_fails(bough_branch_get_boundary(tree, root, NULL, 0), BOUGH_EINVAL, "boundary");
    assert_fails(bough_branch_set_tracker(tree, 0, NULL), BOUGH_ESTALE, "");
}

/* ---- Units ------------------------------------------------------------------------------- */

TEST(t1_d12_a_root_reads_what_it_accepts_and_not_its_prompt)
{
    open_tree();
    const bough_tracker_options options = {sizeof options, (const char *[]){"!"}, 1,
                                           .unit = BOUGH_UNIT_SENTENCE};
    bough_root_options root_options = {.size = sizeof root_options};
    bough_branch root;
    assert_ok(bough_tracker_create(&options, &root_options.tracker));
    assert_ok(bough_branch_create(tree, &root_options, &root));
    bough_tracker_free(root_options.tracker);
    read_word(root, "!");
    read_word(root, " the");
    bough_boundary boundary = boundary_of(root);
    assert_true(boundary.unit == BOUGH_UNIT_SENTENCE && !boundary.stopped && boundary.n_units == 0);

    type(root, "So.");
    assert_string_equal(after_unit(root), "So.");
    assert_false(boundary_of(root).at_unit_end);
    ACCEPT(root, " the");
    assert_true(boundary_of(root).at_unit_end && boundary_of(root).n_units == 1);
    read_word(root, "?");
    assert_true(boundary_of(root).at_unit_end);
    ACCEPT(root, " cat");
    assert_true(!boundary_of(root).at_unit_end && boundary_of(root).n_units == 1);
    assert_string_equal(after_unit(root), " the? cat");
}

TEST(s9_a_sentence_can_end_before_the_token_that_shows_it)
{
    open_tree();
    bough_branch root = prompt(0);
    track_units(root, BOUGH_UNIT_SENTENCE);
    type(root, "At 5 p.m.  ");
    assert_int_equal(boundary_of(root).n_units, 0);
    type(root, "We");
    assert_string_equal(after_unit(root), "  We");
}

/* A unit is a pair of brackets. */
static ptrdiff_t find_bracket(void *state, const char *bytes, size_t n_bytes, void *n_calls)
{
    long double *depth = state; /* the type that needs most alignment */
    ptrdiff_t end = -1;
    for (size_t i = 0; i < n_bytes; i++) {
        *depth += (bytes[i] == '(') - (bytes[i] == ')');
        if (bytes[i] == ')' && *depth == 0) end = (ptrdiff_t)i + 1;
    }
    ++*(int *)n_calls;
    return end;
}

static void track_brackets(bough_branch branch, int *n_calls)
{
    set_tracker(branch, (bough_tracker_options){.unit = BOUGH_UNIT_CUSTOM,
                                                .find_unit = find_bracket,
                                                .n_state_bytes = BOUGH_MAX_TRACKER_STATE,
                                                .user = n_calls});
}

TEST(t3_t5_t7_a_custom_state_is_forked_forwarded_and_rewound)
{
    open_tree();
    int n_calls = 0;
    bough_branch root = prompt(0), other = prompt(0);
    track_units(other, BOUGH_UNIT_SENTENCE); /* its marks are narrower, and have to be moved */
    type(other, "See Dr");
    track_brackets(root, &n_calls);
    type(root, "((");
    bough_branch child = fork_of(root), deeper = fork_of(root);
    type(deeper, "())");
    type(child, "))x");
    assert_int_equal(boundary_of(deeper).n_units, 0);
    assert_ok(bough_tree_flush(tree, &child, 1));
    assert_ok(bough_branch_fast_forward(tree, root, child));
    assert_string_equal(after_unit(root), "x");

    assert_ok(bough_branch_rewind(tree, root, 1));
    assert_int_equal(boundary_of(root).n_units, 0);
    ACCEPT(root, "<|mark|>", ")");
    assert_true(boundary_of(root).at_unit_end);
    assert_int_equal(n_calls, 9);
    type(other, ". No now. ");
    assert_int_equal(boundary_of(other).n_units, 1);
}

static ptrdiff_t misbehave(void *state, const char *bytes, size_t n_bytes, void *branch)
{
    (void)state, (void)bytes;
    assert_fails(bough_branch_prune(tree, *(bough_branch *)branch), BOUGH_EINVAL, "a callback");
    return (ptrdiff_t)n_bytes + 100;
}

TEST(s9_a_callback_cannot_call_the_tree_or_point_past_its_token)
{
    open_tree();
    bough_branch root = prompt(0);
    set_tracker(root, (bough_tracker_options){
                          .unit = BOUGH_UNIT_CUSTOM, .find_unit = misbehave, .user = &root});
    ACCEPT(root, " the");
    assert_true(boundary_of(root).at_unit_end);
    assert_string_equal(after_unit(root), "");
}

TEST(t7_a_rewind_brings_back_the_tracker_of_that_place)
{
    open_tree();
    bough_branch root = prompt(0);
    type(root, "ab");
    stop_at(root, "cd");
    type(root, "cde");
    stop_at(root, "ef");
    type(root, "f");
    assert_false(boundary_of(root).stopped);
    assert_ok(bough_branch_rewind(tree, root, 4));
    assert_string_equal(text_at(root, NULL, BOUGH_TEXT_STOP), "ab");
    assert_ok(bough_branch_rewind(tree, root, 3));
    assert_false(boundary_of(root).stopped);
    type(root, "d");
    assert_true(boundary_of(root).stopped);
    assert_ok(bough_branch_rewind(tree, root, 2));
    assert_true(boundary_of(root).has_tracker);
    assert_ok(bough_branch_rewind(tree, root, 1));
    assert_false(boundary_of(root).has_tracker);
}

/* ---- Several tokens at once -------------------------------------------------------------- */

TEST(g6_a_jump_ends_with_the_token_that_stops)
{
    open_tree();
    bough_branch branches[] = {prompt(0), prompt(0)};
    size_t n_tokens[2];
    for (size_t i = 0; i < 2; i++) set_gbnf(branches[i], "root ::= \"x the cat: 12\"");
    stop_at(branches[0], "e c");
    stop_at(branches[1], "x");

    spy.fail_pass = spy.n_passes + 1;
    assert_fails(bough_tree_jump_forward(tree, branches, 2, 0, NULL, n_tokens), BOUGH_EENGINE, "");
    assert_true(boundary_of(branches[0]).has_tracker && !boundary_of(branches[0]).stopped);
    assert_ok(bough_tree_jump_forward(tree, branches, 2, 0, NULL, n_tokens));
    assert_string_equal(text_from(branches[0], 0), "x the cat");
    assert_string_equal(text_from(branches[1], 0), "x");
    assert_string_equal(allowed_by(branches[0]), ":|");
    assert_ok(bough_tree_jump_forward(tree, branches, 2, 0, NULL, n_tokens));
    assert_true(n_tokens[0] == 0 && n_tokens[1] == 0);
}

TEST(s9_guesses_end_with_the_token_that_stops)
{
    open_tree();
    bough_branch root = prompt_under("root ::= \"ABCDEFGHIJ\"");
    stop_at(root, "DE");
    generate(root, 1, NULL);
    bough_token right[8];
    generate(fork_of(root), COUNT_OF(right), right);
    bough_guess guess = {root, right, .n_tokens = COUNT_OF(right)};
    assert_ok(bough_tree_verify(tree, &guess, 1));
    assert_string_equal(text_from(root, 1), "ABCDE");
    assert_true(guess.n_accepted == 4 && info_of(root).n_pending == 1);
    assert_ok(bough_tree_flush(tree, &root, 1));
    expect_fresh(root);
    expect_engine_agrees();
}

TEST(s9_a_drafter_ends_with_the_token_that_stops)
{
    open_tree();
    bough_branch root = prompt_under("root ::= \"ABCDEFGHIJ\"");
    stop_at(root, "GH");
    const bough_drafter_options options = {sizeof options, .model = model, .max_guesses = 15};
    bough_drafter *drafter;
    assert_ok(bough_drafter_create(tree, &options, &drafter));
    int n_steps = 0;
    for (; !boundary_of(root).stopped; n_steps++)
        assert_ok(bough_tree_speculate(tree, drafter, &root, 1, NULL, &(size_t){0}));
    bough_drafter_free(drafter);
    assert_string_equal(text_from(root, 1), "ABCDEFGH");
    assert_true(n_steps < 4);
}

/* ---- Memory ------------------------------------------------------------------------------ */

static void fork_and_go_on(bough_branch root)
{
    bough_branch child = fork_of(root);
    generate(child, 20, NULL);
    text_at(child, NULL, BOUGH_TEXT_STOP);
    assert_ok(bough_branch_rewind(tree, child, 5));
    assert_ok(bough_branch_prune(tree, child));
}

TEST(d5_a_steady_loop_with_a_tracker_allocates_nothing)
{
    open_tree();
    int n_calls = 0;
    bough_branch root = prompt(3);
    track_brackets(root, &n_calls);
    for (int i = 0; i < 2; i++) fork_and_go_on(root);
    long n_left = 0;
    mem_set_hook(fail_nth, &n_left);
    for (int i = 0; i < 3; i++) fork_and_go_on(root);
    mem_set_hook(NULL, NULL);
    assert_true(n_left == 0 && n_calls > 50);
}

/* Each step is atomic, so it is tried until it goes through. */
#define PERSIST(branch, call)                                                                      \
    for (uint64_t before = branch_print(branch);; n_failures++) {                                  \
        long n_left = n_failures - n_earlier;                                                      \
        mem_set_hook(fail_nth, &n_left);                                                           \
        bough_status status = (call);                                                              \
        mem_set_hook(NULL, NULL);                                                                  \
        if (status == BOUGH_OK) {                                                                  \
            n_earlier = n_failures;                                                                \
            break;                                                                                 \
        }                                                                                          \
        assert_fails(status, BOUGH_ENOMEM, "");                                                    \
        assert_true(branch_print(branch) == before);                                               \
    }

TEST(d4_a_failed_allocation_leaves_the_tracker_as_it_was)
{
    open_tree();
    bough_branch root = prompt(0);
    long n_failures = 0, n_earlier = 0;
    bough_tracker *tracker = NULL;
    for (bough_unit unit = BOUGH_UNIT_LINE; unit <= BOUGH_UNIT_SENTENCE; unit++) {
        const bough_tracker_options options = {sizeof options, (const char *[]){"a?"}, 1,
                                               .unit = unit};
        PERSIST(root, bough_tracker_create(&options, &tracker))
        PERSIST(root, bough_branch_set_tracker(tree, root, tracker))
        bough_tracker_free(tracker);
        for (int i = 0; i < 200; i++)
            PERSIST(root, bough_branch_accept(tree, root, token_for(i % 2 ? " the" : "!")))
    }
    assert_int_equal(boundary_of(root).n_units, 100);
    CHECK(n_failures >= 8, "only %ld allocations failed", n_failures);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b14_no_part_of_a_stop_string_is_streamed),
        cmocka_unit_test(s9_a_stop_string_starts_and_ends_inside_tokens),
        cmocka_unit_test(s9_characters_stay_whole_around_a_stop_string),
        cmocka_unit_test(s9_control_and_end_tokens_have_no_text),
        cmocka_unit_test(s9_without_a_tracker_nothing_is_found),
        cmocka_unit_test(t1_d12_a_root_reads_what_it_accepts_and_not_its_prompt),
        cmocka_unit_test(s9_a_sentence_can_end_before_the_token_that_shows_it),
        cmocka_unit_test(t3_t5_t7_a_custom_state_is_forked_forwarded_and_rewound),
        cmocka_unit_test(s9_a_callback_cannot_call_the_tree_or_point_past_its_token),
        cmocka_unit_test(t7_a_rewind_brings_back_the_tracker_of_that_place),
        cmocka_unit_test(g6_a_jump_ends_with_the_token_that_stops),
        cmocka_unit_test(s9_guesses_end_with_the_token_that_stops),
        cmocka_unit_test(s9_a_drafter_ends_with_the_token_that_stops),
        cmocka_unit_test(d5_a_steady_loop_with_a_tracker_allocates_nothing),
        cmocka_unit_test(d4_a_failed_allocation_leaves_the_tracker_as_it_was),
    };
    return RUN(tests);
}
