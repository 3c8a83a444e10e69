/* Biases and their batch, with each allocation failed in turn. */
#include "base/util.h"
#include "support/shortage.h"

enum { N_VOCAB = 400, N_ENTRIES = 300 /* enough for qsort() to allocate */ };

static void apply_biases(void)
{
    bough_bias_entry entries[N_ENTRIES];
    for (int i = 0; i < N_ENTRIES; i++) entries[i] = (bough_bias_entry){i * 7 % 250, (float)i};
    bough_bias *bias;
    SURVIVE(bough_bias_create(entries, N_ENTRIES, N_VOCAB, &bias));

    const bough_token map[] = {21, 7, 399, 14};
    bough_bias_batch_options options;
    bough_bias_batch_options_init(&options, sizeof options);
    options.n_vocab = N_VOCAB;
    options.max_slots = 2;
    options.vocab_map = map;
    options.n_kept = COUNT_OF(map);
    bough_bias_batch *batch;
    bough_bias_csr csr;
    float logits[2 * COUNT_OF(map)] = {0};
    SURVIVE(bough_bias_batch_create(&options, &batch));
    SURVIVE(bough_bias_batch_set(batch, (const bough_bias *[]){NULL, bias}, 2));
    SURVIVE(bough_bias_batch_apply(batch, logits, 2, 1, 0));
    SURVIVE(bough_bias_batch_get_csr(batch, &csr, sizeof csr));
    NOTE_ARRAY(logits, COUNT_OF(logits));
    NOTE_ARRAY(csr.indices, (size_t)csr.offsets[2]);
    bough_bias_free(bias);
    bough_bias_batch_free(batch);
}

TEST(biases)
{
    fail_each_allocation(apply_biases, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(biases)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
