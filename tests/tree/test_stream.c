/* D6-D8: embedding rows and mixed streams. */
#include "engine/model.h"
#include "tree/rig.h"

#include <llama.h>
#include <math.h>
#include <string.h>

/* A picture of 4 by 5 rows under M-RoPE: one time, and then y and x. */
enum { HIGH = 4, WIDE = 5, N_PICTURE = HIGH * WIDE };

static bough_segment rows(size_t n)
{
    return (bough_segment){.rows = row_of(ROW(0)), .n = n, .width = TINY_WIDTH};
}

static bough_segment text(int salt, size_t n)
{
    return (bough_segment){words(salt), .n = n};
}

static bough_segment picture(void)
{
    static int32_t positions[4][N_PICTURE];
    for (int i = 0; i < N_PICTURE; i++) {
        positions[1][i] = i / WIDE;
        positions[2][i] = i % WIDE;
    }
    bough_segment block = rows(N_PICTURE);
    block.positions = positions[0];
    block.n_sections = 4;
    return block;
}

static bough_status try_place(bough_branch branch, const bough_segment *segments, size_t n)
{
    return bough_branch_place(tree, branch, segments, n, 0, NULL, 0);
}

#define STREAM(...) (const bough_segment[]){__VA_ARGS__}, COUNT_OF(((bough_segment[]){__VA_ARGS__}))

/* Stock llama.cpp's logits after a stream, each segment in one pass. */
static void stock_logits(const bough_segment *segments, size_t n_segments, float *logits)
{
    struct llama_context_params params = llama_context_default_params();
    params.n_threads = params.n_threads_batch = 1;
    struct llama_context *stock = llama_init_from_model(model->llama, params);
    llama_pos start = 0;
    for (const bough_segment *segment = segments; segment < segments + n_segments; segment++) {
        llama_pos positions[4 * N_ROWS], end = 0;
        for (size_t i = 0; i < 4 * segment->n; i++) {
            positions[i] =
                start + (segment->positions ? segment->positions[i] : (llama_pos)(i % segment->n));
            end = MAX(end, positions[i] + 1);
        }
        llama_set_causal_attn(stock, !segment->non_causal);
        int8_t outputs[N_ROWS] = {0};
        outputs[segment->n - 1] = 1;
        struct llama_batch batch = {(int32_t)segment->n, (llama_token *)segment->tokens,
                                    (float *)segment->rows, positions, .logits = outputs};
        assert_int_equal(__real_llama_decode(stock, batch), 0);
        start = end;
    }
    memcpy(logits, llama_get_logits_ith(stock, -1), TINY_VOCAB * sizeof *logits);
    llama_free(stock);
}

static void expect_stock(bough_branch branch, const bough_segment *segments, size_t n_segments)
{
    float expected[TINY_VOCAB];
    stock_logits(segments, n_segments, expected);
    expect_logits(logits_of(branch), expected);
}

TEST(d6_a_tokens_own_embedding_gives_that_tokens_logits)
{
    const enum tiny_kind kinds[] = {TINY_PLAIN, TINY_RECURRENT, TINY_HYBRID, TINY_MROPE};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        OPEN(kinds[i], .n_cells = 256);
        float own[TINY_WIDTH], as_token[TINY_VOCAB];
        tiny_embedding(77, own);
        bough_branch root = prompt(5);
        assert_ok(bough_branch_decode(tree, root, 77));
        memcpy(as_token, logits_of(root), sizeof as_token);
        assert_ok(bough_branch_rewind(tree, root, 5));
        assert_ok(try_place(root, STREAM({.rows = own, .n = 1, .width = TINY_WIDTH})));
        assert_true(distance(logits_of(root), as_token) < 1e-4);
    }
}

TEST(b29_rows_repeat_exactly_and_advance_by_their_number)
{
    const enum tiny_kind kinds[] = {TINY_PLAIN, TINY_MROPE};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        OPEN(kinds[i], .n_cells = 256);
        float first[TINY_VOCAB];
        for (int round = 0; round < 5; round++) {
            bough_branch root = prompt(0);
            assert_ok(try_place(root, STREAM(rows(7))));
            assert_int_equal(info_of(root).position, 7);
            if (round == 0) memcpy(first, logits_of(root), sizeof first);
            assert_memory_equal(logits_of(root), first, sizeof first);
            expect_stock(root, STREAM(rows(7)));
            assert_ok(bough_branch_prune(tree, root));
        }
        bough_segment narrow = rows(7);
        narrow.width--;
        assert_fails(try_place(prompt(0), &narrow, 1), BOUGH_EINVAL,
                     "63 wide, and the model's input is 64");
    }
}

TEST(d8_four_sections_split_over_passes_give_the_logits_of_one)
{
    for (int32_t n_batch = 3; n_batch < 40; n_batch *= 3) {
        OPEN(TINY_MROPE, .n_cells = 256, .n_batch = n_batch, .n_microbatch = 2 * n_batch / 3);
        const bough_segment stream[] = {text(1, 3), picture(), text(2, 0), text(2, 2), picture()};
        bough_branch root = prompt(0);
        bough_placed placed;
        assert_ok(
            bough_branch_place(tree, root, stream, COUNT_OF(stream), 0, &placed, sizeof placed));
        assert_true(placed.n_cells == 5 + 2 * N_PICTURE && placed.n_positions == 5 + 2 * WIDE);
        assert_true(info_of(root).position == placed.n_positions && pressure().n_cells_used == 45);
        expect_stock(root, STREAM(text(1, 3), picture(), text(2, 2), picture()));

        /* The positions matter, or the above would show nothing. */
        float flat[TINY_VOCAB];
        stock_logits(STREAM(text(1, 3), rows(N_PICTURE), text(2, 2), rows(N_PICTURE)), flat);
        assert_true(distance(logits_of(root), flat) > 2 * TOLERANCE);
    }
}

TEST(d7_a_non_causal_block_is_whole_and_causality_returns_on_every_path)
{
    OPEN(TINY_SLIDING, .n_cells = 256, .n_microbatch = 8);
    bough_segment block = rows(8), large = rows(9);
    block.non_causal = large.non_causal = true;
    bough_branch root = prompt(3);
    uint64_t before = fingerprint(root);
    assert_fails(try_place(root, STREAM(text(1, 2), large)), BOUGH_ELIMIT, "9");
    assert_non_null(strstr(bough_last_error(), "8"));
    assert_int_equal(spy.n_passes, 1);

    int *faults[] = {&spy.abort_in_pass, &spy.fail_pass};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        *faults[i] = spy.n_passes + 2;
        assert_int_not_equal(try_place(root, STREAM(text(1, 2), block)), BOUGH_OK);
        assert_int_equal(fingerprint(root), before);
        bough_branch other = prompt(6);
        expect_fresh(other);
        assert_ok(bough_branch_prune(tree, other));
    }

    assert_ok(try_place(root, STREAM(block, text(1, 4))));
    expect_stock(root, STREAM(text(0, 3), block, text(1, 4)));
    float causal[TINY_VOCAB];
    stock_logits(STREAM(text(0, 3), rows(8), text(1, 4)), causal);
    assert_true(distance(logits_of(root), causal) > 2 * TOLERANCE);
}

TEST(d6_rows_are_forked_rewound_and_parked_with_no_room_to_spare)
{
    for (enum tiny_kind kind = 0; kind <= N_TINY_KINDS; kind++) {
        bool mrope = kind == N_TINY_KINDS;
        OPEN_WITH_TEXT(mrope ? TINY_MROPE : kind, .n_cells = 256, .n_sequences = 1,
                       .max_parked_bytes = 1, .max_logits_bytes = 1);
        bough_segment block = mrope ? picture() : rows(N_PICTURE);
        bough_branch root = prompt(3);
        assert_ok(try_place(root, &block, 1));
        bough_branch child = fork_of(root);
        assert_ok(bough_branch_prefill(tree, child, words(1), 6, 0));
        assert_ok(bough_branch_drop_logits(tree, root));
        for (int i = 0; i < 3; i++) prompt(200);
        expect_stock(root, STREAM(text(0, 3), block));
        expect_stock(child, STREAM(text(0, 3), block, text(1, 6)));

        assert_fails(bough_branch_rewind(tree, child, 3 + N_PICTURE - 1), BOUGH_EINVAL,
                     "inside a block");
        assert_ok(bough_branch_rewind(tree, child, 3 + N_PICTURE));
        assert_int_equal(info_of(child).position, info_of(root).position);
        assert_ok(bough_branch_prefill(tree, child, words(2), 2, 0));
        expect_stock(child, STREAM(text(0, 3), block, text(2, 2)));
        assert_ok(bough_branch_rewind(tree, child, 3));
        expect_fresh(child);
        assert_ok(bough_branch_prefill(tree, root, words(3), 1, 0));
        expect_stock(root, STREAM(text(0, 3), block, text(3, 1)));
    }
}

TEST(d6_rows_have_no_token_or_text_and_logits_after_them_cannot_be_replayed)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256);
    bough_branch root = prompt(0);
    const bough_token a = token_for("a"), *tokens;
    size_t n;
    assert_ok(try_place(root, STREAM({&a, .n = 1}, rows(2), {&a, .n = 1})));
    assert_ok(bough_branch_get_tokens(tree, root, 0, &tokens, &n));
    assert_true(n == 4 && tokens[1] == BOUGH_NO_TOKEN && tokens[2] == BOUGH_NO_TOKEN);
    assert_string_equal(text_from(root, 0), "aa");
    assert_ok(bough_branch_rewind(tree, root, 3));
    assert_ok(bough_branch_replay(tree, root));
    assert_fails(bough_branch_sample(tree, root, &(bough_token){0}), BOUGH_ENOLOGITS, "");
    assert_ok(bough_branch_place(tree, root, STREAM(rows(2)), BOUGH_DECODE_NO_LOGITS, NULL, 0));
    assert_false(info_of(root).has_logits);
}

TEST(d6_a_bad_stream_is_refused_before_any_work)
{
    OPEN(TINY_MROPE, .n_cells = 256);
    bough_branch root = prompt(240);
    uint64_t before = fingerprint(root);
    float values[2][TINY_WIDTH] = {[1][3] = NAN};
    const int32_t falling[] = {1, 0, 0, 0, 0, 0, 0, 0}, negative[] = {0, 0, 0, -1, 0, 0, 0, 0};
    const int32_t far[] = {0, 0, 0, 0, 0, 400, 0, 0};
    const float *good = row_of(ROW(0));
    const struct {
        bough_segment segment;
        bough_status status;
        const char *words;
    } cases[] = {
        {{.n = 1}, BOUGH_EINVAL, "at index 1: a segment has either"},
        {{words(0), good, .n = 1}, BOUGH_EINVAL, "either tokens or rows"},
        {{&(bough_token){-1}, .n = 1}, BOUGH_EINVAL, "token -1"},
        {{NULL, values[0], 2, .width = TINY_WIDTH}, BOUGH_EINVAL, "value 3 of row 1 is nan"},
        {{NULL, good, 2, TINY_WIDTH, falling, .n_sections = 1}, BOUGH_EINVAL, "1 sections"},
        {{NULL, good, 2, TINY_WIDTH, falling, .n_sections = 4}, BOUGH_EINVAL, "falls from 1 to 0"},
        {{NULL, good, 2, TINY_WIDTH, negative, .n_sections = 4}, BOUGH_EINVAL, "position -1"},
        {{NULL, good, 2, TINY_WIDTH, far, .n_sections = 4}, BOUGH_ECONTEXT, "context of 512"},
        {picture(), BOUGH_EFULL, "needs 21 cells beside the branch's 240"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(try_place(root, STREAM(text(1, 1), cases[i].segment)), cases[i].status,
                     cases[i].words);
    assert_true(fingerprint(root) == before && spy.n_passes == 1);
    assert_ok(bough_branch_accept(tree, root, 1));
    assert_fails(try_place(root, STREAM(rows(1))), BOUGH_EPENDING, "decoded first");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(d6_a_tokens_own_embedding_gives_that_tokens_logits),
        cmocka_unit_test(b29_rows_repeat_exactly_and_advance_by_their_number),
        cmocka_unit_test(d8_four_sections_split_over_passes_give_the_logits_of_one),
        cmocka_unit_test(d7_a_non_causal_block_is_whole_and_causality_returns_on_every_path),
        cmocka_unit_test(d6_rows_are_forked_rewound_and_parked_with_no_room_to_spare),
        cmocka_unit_test(d6_rows_have_no_token_or_text_and_logits_after_them_cannot_be_replayed),
        cmocka_unit_test(d6_a_bad_stream_is_refused_before_any_work),
    };
    return RUN(tests);
}
