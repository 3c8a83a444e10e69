/* Images in branches, against mtmd's own way of putting the same picture into a stock context. */
#include "base/util.h"
#include "engine/model.h"
#include "engine/tiny_projector.h"
#include "support/real_model.h"
#include "support/test.h"
#include "support/tiny_model.h"

#include <math.h>
#include <mtmd-helper.h>
#include <stdlib.h>
#include <string.h>

/* The picture comes after BEFORE, so that its positions do not start at 0. */
#define BEFORE "the cat"
#define AFTER "ok"

struct setup {
    bough_model *model;
    const char *path;
    int width, height;
};

static bough_status encode(const struct setup *setup, int32_t max_edge, bough_image **image)
{
    bough_projector_options options;
    bough_projector_options_init(&options, sizeof options);
    options.n_threads = 1;
    options.max_edge = max_edge;
    bough_projector *projector;
    assert_ok(bough_projector_load(setup->model, setup->path, &options, &projector));
    bough_status status = encode_noise(projector, setup->width, setup->height, image);
    bough_projector_free(projector);
    return status;
}

struct stock {
    mtmd_context *mtmd;
    mtmd_input_chunks *chunks;
};

static struct stock stock_cut(const struct setup *setup, const char *prompt)
{
    struct mtmd_context_params params = mtmd_context_params_default();
    params.n_threads = 1;
    params.warmup = false;
    struct stock stock = {mtmd_init_from_file(setup->path, setup->model->llama, params),
                          mtmd_input_chunks_init()};
    uint8_t *rgb = noise_picture(setup->width, setup->height);
    mtmd_bitmap *bitmap = mtmd_bitmap_init(setup->width, setup->height, rgb);
    const mtmd_input_text text = {prompt, .parse_special = true};
    assert_int_equal(
        mtmd_tokenize(stock.mtmd, stock.chunks, &text, &(const mtmd_bitmap *){bitmap}, 1), 0);
    mtmd_bitmap_free(bitmap);
    free(rgb);
    return stock;
}

static void stock_free(struct stock stock)
{
    mtmd_input_chunks_free(stock.chunks);
    mtmd_free(stock.mtmd);
}

/* Returns the position that it ends at. */
static int32_t stock_logits(const struct setup *setup, float logits[TINY_VOCAB])
{
    struct stock stock = stock_cut(setup, BEFORE "<__media__>" AFTER);
    struct llama_context_params params = llama_context_default_params();
    params.n_threads = params.n_threads_batch = 1;
    struct llama_context *llama = llama_init_from_model(setup->model->llama, params);
    llama_pos end;
    assert_int_equal(
        mtmd_helper_eval_chunks(stock.mtmd, llama, stock.chunks, 0, 0, TINY_CONTEXT, true, &end),
        0);
    memcpy(logits, llama_get_logits_ith(llama, -1), TINY_VOCAB * sizeof *logits);
    llama_free(llama);
    stock_free(stock);
    return end;
}

static void prefill(const bough_model *model, bough_tree *tree, bough_branch branch,
                    const char *text)
{
    bough_token *tokens;
    size_t n;
    assert_ok(bough_tokenize(model, text, strlen(text), 0, &tokens, &n));
    assert_ok(bough_branch_prefill(tree, branch, tokens, n, 0));
    bough_free(tokens);
}

static bough_tree *tree_of(bough_model *model, int32_t n_microbatch)
{
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_threads = 1;
    options.n_microbatch = n_microbatch;
    bough_tree *tree;
    assert_ok(bough_tree_create(model, &options, &tree));
    return tree;
}

/* One image goes into two branches of each of two trees. The second tree's passes are short. */
static void check_against_stock(const struct setup *setup, bough_image *image)
{
    float expected[TINY_VOCAB];
    int32_t end = stock_logits(setup, expected);
    bough_image_info info = image_info(image);
    for (int t = 0; t < 2; t++) {
        bough_tree *tree = tree_of(setup->model, t ? MAX((int32_t)info.n_microbatch, 7) : 0);
        bough_branch root, branches[2];
        assert_ok(bough_branch_create(tree, NULL, &root));
        prefill(setup->model, tree, root, BEFORE);
        assert_ok(bough_branch_fork_many(tree, root, 0, 2, branches));
        for (int b = 0; b < 2; b++) {
            bough_placed placed;
            assert_ok(bough_branch_place(tree, branches[b], info.segments, info.n_segments, 0,
                                         &placed, sizeof placed));
            assert_int_equal(placed.n_cells, info.n_cells);
            assert_int_equal(placed.n_positions, info.n_positions);
            prefill(setup->model, tree, branches[b], AFTER);

            bough_branch_info branch;
            const float *logits;
            assert_ok(bough_branch_get_info(tree, branches[b], &branch, sizeof branch));
            assert_int_equal(branch.position, end);
            assert_ok(bough_branch_get_logits(tree, branches[b], &logits));
            for (int i = 0; i < TINY_VOCAB; i++)
                CHECK(fabsf(logits[i] - expected[i]) < 0.005F, "tree %d, token %d: %g for %g", t, i,
                      logits[i], expected[i]);
        }
        bough_tree_free(tree);
    }
}

TEST(a_non_causal_picture_gives_the_logits_of_mtmd)
{
    struct setup setup = {tiny_model_with_text(TINY_PLAIN),
                          tiny_projector(PROJECTOR_NON_CAUSAL, TINY_WIDTH, NULL), 45, 30};
    bough_image *image;
    assert_ok(encode(&setup, 0, &image));
    check_against_stock(&setup, image);

    bough_image_info info = image_info(image);
    bough_tree *tree = tree_of(setup.model, (int32_t)info.n_microbatch - 1);
    bough_branch root;
    assert_ok(bough_branch_create(tree, NULL, &root));
    assert_fails(bough_branch_place(tree, root, info.segments, info.n_segments, 0, NULL, 0),
                 BOUGH_ELIMIT, "16");
    bough_tree_free(tree);
    bough_image_free(image);
    bough_model_free(setup.model);
}

TEST(a_picture_with_four_positions_gives_the_logits_of_mtmd)
{
    enum { N_ACROSS = 7, N_DOWN = 3, N_ROWS = N_ACROSS * N_DOWN };
    struct setup setup = {tiny_model_with_text(TINY_MROPE),
                          tiny_projector(PROJECTOR_ANY_SIZE, TINY_WIDTH, NULL),
                          N_ACROSS * TINY_ROW_PIXELS, N_DOWN * TINY_ROW_PIXELS};
    bough_image *image;
    assert_ok(encode(&setup, 0, &image));
    bough_image_info info = image_info(image);
    assert_int_equal(info.n_cells - info.n_positions, N_ROWS - N_ACROSS);
    for (int i = 0; i < N_ROWS; i++) {
        const int32_t *at = info.segments[1].positions + i;
        CHECK(at[0] == 0 && at[N_ROWS] == i / N_ACROSS && at[2 * (size_t)N_ROWS] == i % N_ACROSS,
              "row %d", i);
    }
    check_against_stock(&setup, image);
    bough_image_free(image);
    bough_model_free(setup.model);
}

/* ---- Tiles, for which only SmolVLM's vocabulary has the tokens ---- */

static struct setup tiled_setup(int width, int height)
{
    bough_model *model = vision_model_load("q8_0", NULL);
    return (struct setup){model, tiny_projector(PROJECTOR_TILED, model->input_width, NULL), width,
                          height};
}

TEST(tiles_come_in_the_order_of_mtmd_with_its_tokens)
{
    struct setup setup = tiled_setup(100, 45);
    struct stock stock = stock_cut(&setup, "<__media__>");
    bough_image *image;
    assert_ok(encode(&setup, 0, &image));
    bough_image_info info = image_info(image);
    assert_int_equal(info.n_blocks, 4 * 2 + 1);
    assert_int_equal(info.n_microbatch, 0);
    assert_int_equal(info.n_segments, mtmd_input_chunks_size(stock.chunks));
    for (size_t i = 0; i < info.n_segments; i++) {
        const mtmd_input_chunk *chunk = mtmd_input_chunks_get(stock.chunks, i);
        const bough_segment *segment = &info.segments[i];
        assert_int_equal(segment->n, mtmd_input_chunk_get_n_tokens(chunk));
        size_t n;
        const llama_token *tokens = mtmd_input_chunk_get_tokens_text(chunk, &n);
        if (tokens) {
            assert_memory_equal(segment->tokens, tokens, n * sizeof *tokens);
            continue;
        }
        assert_int_equal(mtmd_encode_chunk(stock.mtmd, chunk), 0);
        check_rows(segment, mtmd_get_output_embd(stock.mtmd), 3e-3F);
    }
    bough_image_free(image);
    stock_free(stock);
    bough_model_free(setup.model);
}

/* 96 / 84 * 84 is above 96 in floats, which would make a fourth column and row. */
TEST(max_edge_bounds_the_tiles)
{
    static const struct {
        int32_t max_edge;
        size_t n_blocks;
    } cases[] = {{1, 1}, {63, 1}, {64, 5}, {96, 10}, {127, 10}, {INT32_MAX, 17}};
    struct setup setup = tiled_setup(84, 84);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bough_image *image;
        assert_ok(encode(&setup, cases[i].max_edge, &image));
        assert_int_equal(image_info(image).n_blocks, cases[i].n_blocks);
        bough_image_free(image);
    }
    bough_model_free(setup.model);
}

TEST(the_thinnest_pictures_are_tiled)
{
    static const int sizes[][2] = {{1, 1}, {BOUGH_MAX_IMAGE_EDGE, 1}, {1, BOUGH_MAX_IMAGE_EDGE}};
    struct setup setup = tiled_setup(0, 0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        setup.width = sizes[i][0], setup.height = sizes[i][1];
        bough_image *image;
        assert_ok(encode(&setup, 2 * TINY_TILE, &image));
        assert_int_equal(image_info(image).n_blocks, i ? 3 : 5);
        bough_image_free(image);
    }
    bough_model_free(setup.model);
}

static void log_nothing(enum ggml_log_level level, const char *text, void *user)
{
    (void)level, (void)text, (void)user;
}

int main(void)
{
    mtmd_helper_log_set(log_nothing, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_non_causal_picture_gives_the_logits_of_mtmd),
        cmocka_unit_test(a_picture_with_four_positions_gives_the_logits_of_mtmd),
        cmocka_unit_test(tiles_come_in_the_order_of_mtmd_with_its_tokens),
        cmocka_unit_test(max_edge_bounds_the_tiles),
        cmocka_unit_test(the_thinnest_pictures_are_tiled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
