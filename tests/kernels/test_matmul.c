/* Each tier against the scalar one, and that against doubles on ggml's own reading of the weights.
 */
#include "base/util.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"
#include "kernels/stored.h"
#include "kernels/threads.h"

#include <math.h>
#include <stdlib.h>

#define TYPE(name, ...) GGML_TYPE_##name,
static const enum ggml_type types[] = {
    GGML_TYPE_F32,        GGML_TYPE_F16,   GGML_TYPE_BF16,
    GGML_TYPE_MXFP4,      GGML_TYPE_TQ2_0, /* through ggml's dequantiser */
    INTEGER_FORMATS(TYPE)};

struct shape {
    size_t length, n_rows, n_matrices, n_inner, n_outer;
    bool experts, extreme;
};

struct problem {
    struct matmul matmul;
    struct stored weights;
    float *in;
    int32_t *ids;
    size_t n_columns;
    const struct kernels *kernels;
    void *panels;
    bool packed;
};

/* Columns have a gap of one float between them, which also takes them off any alignment. */
static struct problem make_problem(struct rng *rng, enum ggml_type type, const struct shape *shape)
{
    struct problem p = {.n_columns = shape->n_inner * shape->n_outer};
    p.weights =
        stored_random(rng, type, shape->n_rows * shape->n_matrices, shape->length, shape->extreme);
    size_t in_step = shape->length + 1, out_step = shape->n_rows + 1;
    p.in = poisoned(p.n_columns * in_step * sizeof(float));
    p.ids = poisoned(p.n_columns * sizeof(int32_t));
    for (size_t c = 0; c < p.n_columns; c++) {
        p.ids[c] = shape->experts ? rng_int(rng, 0, (int)shape->n_matrices - 1)
                                  : (int)(c / shape->n_inner * shape->n_matrices / shape->n_outer);
        float size = 1, sign = 1;
        for (size_t i = 0; i < shape->length; i++) {
            if (i % BLOCK == 0) size = rng_int(rng, 0, 9) ? rng_float(rng, 0.01F, 4) : 0;
            if (rng_int(rng, 0, 24) == 0) sign = -sign;
            p.in[c * in_step + i] = size * (shape->extreme ? sign : rng_float(rng, -1, 1));
        }
    }
    p.matmul = (struct matmul){
        .weights = {p.weights.data, p.weights.format, shape->n_rows, shape->length,
                    p.weights.row_bytes},
        .n_matrices = shape->n_matrices,
        .matrix_stride = shape->n_rows * p.weights.row_bytes,
        .n_inner = shape->n_inner,
        .n_outer = shape->n_outer,
        .in = (const char *)p.in,
        .in_stride = {in_step * sizeof(float), shape->n_inner * in_step * sizeof(float)},
        .out_stride = {out_step * sizeof(float), shape->n_inner * out_step * sizeof(float)},
        .ids = shape->experts ? (const char *)p.ids : NULL,
        .ids_stride = {sizeof(int32_t), shape->n_inner * sizeof(int32_t)},
    };
    return p;
}

static void work(struct worker *worker, void *user)
{
    struct problem *p = user;
    matmul_run(p->kernels, &p->matmul, p->panels, p->packed, worker);
}

/* With `again`, the result comes from a second run that reuses the first one's panels. */
static float *solve(struct problem *p, const struct kernels *kernels, size_t n_threads, bool again)
{
    p->kernels = kernels;
    p->panels = poisoned(matmul_panel_bytes(kernels, &p->matmul));
    float *out = NULL;
    for (int run = 0; run <= again; run++) {
        free(out);
        out = poisoned(p->n_columns * p->matmul.out_stride[0]);
        p->matmul.out = (char *)out;
        p->packed = run > 0;
        run_team(n_threads, matmul_scratch_bytes(&p->matmul), work, p);
    }
    free(p->panels);
    return out;
}

/* `rounding` bounds what 8-bit inputs may cost: half a step for each, and a step is at most 2/127
 * of the largest input of its block. `size` is what float error is relative to. */
static double exact_dot(const float *w, const float *x, size_t n, double *rounding, double *size)
{
    double sum = 0;
    *rounding = *size = 0;
    for (size_t first = 0; first < n; first += BLOCK) {
        double top = 0, weight = 0;
        for (size_t i = first; i < MIN(first + BLOCK, n); i++) {
            sum += (double)w[i] * x[i];
            top = fmax(top, fabsf(x[i]));
            weight += fabsf(w[i]);
        }
        *rounding += weight * top / 127;
        *size += weight * top;
    }
    return sum;
}

static void check(struct rng *rng, enum ggml_type type, const struct shape *shape)
{
    struct problem p = make_problem(rng, type, shape);
    float *scalar = solve(&p, kernels_tier(0), 1, false);
    size_t out_step = shape->n_rows + 1;
    for (size_t tier = 0; kernels_tier(tier); tier++) {
        if (tier == 0 && rng_int(rng, 0, 3) && kernels_tier(1)) continue; /* it is slow */
        float *got = solve(&p, kernels_tier(tier), (size_t)rng_int(rng, 1, MAX_TEST_THREADS),
                           shape->n_matrices == 1 && rng_int(rng, 0, 1));
        for (size_t c = 0; c < p.n_columns; c++) {
            CHECK(isnan(got[c * out_step + shape->n_rows]), "wrote past a column");
            for (size_t r = 0; r < shape->n_rows; r++) {
                const float *w = p.weights.values + (p.ids[c] * shape->n_rows + r) * shape->length;
                double rounding, size;
                double exact =
                    exact_dot(w, p.in + c * (shape->length + 1), shape->length, &rounding, &size);
                if (!format_is_integer(p.weights.format.id)) rounding = 0;
                size_t at = c * out_step + r;
                CHECK(
                    fabs(scalar[at] - exact) <= rounding + 4e-6 * size &&
                        fabsf(got[at] - scalar[at]) <= 4e-6 * size,
                    "%s %s, length %zu, row %zu of %zu, column %zu of %zu: %g, scalar %g, exact %g",
                    kernels_tier(tier)->name, ggml_type_name(type), shape->length, r, shape->n_rows,
                    c, p.n_columns, got[at], scalar[at], exact);
            }
        }
        free(got);
    }
    free(scalar);
    free(p.in);
    free(p.ids);
    stored_free(&p.weights);
}

static struct shape random_shape(struct rng *rng, enum ggml_type type, int longest)
{
    int block = (int)ggml_blck_size(type);
    return (struct shape){(size_t)(block * rng_int(rng, 1, longest / block)),
                          (size_t)rng_int(rng, 1, 2 * STRIP_ROWS + 5), .n_matrices = 1,
                          .n_inner = 1, .n_outer = 1};
}

TEST(every_count_of_columns)
{
    struct rng rng = rng_start(1);
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        for (size_t n = 1; n <= 2 * PANEL_COLUMNS + 5; n += n < 22 ? 1 : 5) {
            struct shape shape = random_shape(&rng, types[t], 512);
            shape.n_inner = n;
            check(&rng, types[t], &shape);
        }
    }
}

TEST(rows_longer_than_a_tile)
{
    struct rng rng = rng_start(2);
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        for (size_t n = 2; n < 24; n += 6) {
            struct shape shape = random_shape(&rng, types[t], 1280);
            shape.length += 1024;
            shape.n_inner = n;
            check(&rng, types[t], &shape);
        }
    }
}

TEST(the_largest_products_do_not_saturate)
{
    struct rng rng = rng_start(3);
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        for (size_t n = 1; n < 20; n += 6) {
            struct shape shape = random_shape(&rng, types[t], 512);
            shape.n_inner = n;
            shape.extreme = true;
            check(&rng, types[t], &shape);
        }
    }
}

TEST(experts_and_batches_of_matrices)
{
    struct rng rng = rng_start(4);
    for (size_t i = 0; i < 4 * COUNT_OF(types); i++) {
        enum ggml_type type = types[i / 4];
        struct shape shape = random_shape(&rng, type, 256);
        shape.experts = i % 4;
        shape.n_matrices = (size_t)rng_int(&rng, 2, 6);
        shape.n_inner = (size_t)rng_int(&rng, 1, 4);
        shape.n_outer = shape.experts ? (size_t)rng_int(&rng, 1, 30) : 2 * shape.n_matrices;
        check(&rng, type, &shape);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_count_of_columns),
        cmocka_unit_test(rows_longer_than_a_tile),
        cmocka_unit_test(the_largest_products_do_not_saturate),
        cmocka_unit_test(experts_and_batches_of_matrices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
