#include "engine/fingerprint.h"

#include "base/error.h"
#include "base/util.h"
#include "engine/header.h"

#include <fcntl.h>
#include <limits.h>
#include <llama.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* Any stretch of a thousandth of the weights is hit: an average matrix, up to 100 layers. */
enum { N_SAMPLES = 1024, SAMPLE_BYTES = 256 };

static void mix(uint64_t *hash, const void *bytes, size_t n_bytes)
{
    *hash = XXH3_64bits_withSeed(bytes, n_bytes, *hash);
}

/* llama.cpp gives values as text, with six decimals and the locale's point. */
static uint64_t hash_setting(const char *key, const char *value)
{
    uint64_t hash = 0;
    mix(&hash, key, strlen(key));
    char *end;
    double millionths = round(strtod(value, &end) * 1e6);
    if (end > value && !*end)
        mix(&hash, &millionths, sizeof millionths);
    else
        mix(&hash, value, strlen(value));
    return hash;
}

/* A sum, since the keys come in no fixed order. */
static uint64_t hash_settings(const bough_model *model)
{
    uint64_t sum = 0;
    size_t n_prefix = strlen(model->architecture);
    for (int32_t i = 0; i < llama_model_meta_count(model->llama); i++) {
        char key[256], value[256];
        llama_model_meta_key_by_index(model->llama, i, key, sizeof key);
        if (strncmp(key, model->architecture, n_prefix) != 0 || key[n_prefix] != '.') continue;
        llama_model_meta_val_str(model->llama, key, value, sizeof value);
        sum += hash_setting(key, value);
    }
    return sum;
}

void fingerprint_start(bough_model *model)
{
    const struct token_table *tokens = &model->tokens;
    size_t n_tokens = (size_t)tokens->n_tokens;
    model->fingerprint = hash_settings(model);
    mix(&model->fingerprint, tokens->offsets, (n_tokens + 1) * sizeof *tokens->offsets);
    mix(&model->fingerprint, tokens->bytes, tokens->offsets[n_tokens]);
}

/* The tensors end the file. Counting from there needs no second parse of the header, which takes
 * far longer than the samples, and leaves the header's contents out. False sets errno. */
static bool mix_samples(uint64_t *hash, int fd, uint64_t n_weight_bytes)
{
    struct stat info;
    if (fstat(fd, &info) != 0) return false;
    uint64_t end = (uint64_t)info.st_size, span = MIN(n_weight_bytes, end);
    mix(hash, &span, sizeof span);
    for (uint64_t i = 0; i < N_SAMPLES; i++) {
        char sample[SAMPLE_BYTES];
        ssize_t n = pread(fd, sample, sizeof sample, (off_t)(end - span + span * i / N_SAMPLES));
        if (n < 0) return false;
        mix(hash, sample, (size_t)n);
    }
    return true;
}

static bough_status add_file(bough_model *model, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool read = fd >= 0 && mix_samples(&model->fingerprint, fd, llama_model_size(model->llama));
    bough_status status = read ? BOUGH_OK : header_cannot_read(path);
    if (fd >= 0) close(fd);
    return status;
}

bough_status fingerprint_add_weights(bough_model *model, const char *path)
{
    TRY(add_file(model, path));
    char count[16], prefix[PATH_MAX], part[PATH_MAX];
    if (llama_model_meta_val_str(model->llama, "split.count", count, sizeof count) < 0)
        return BOUGH_OK;
    int32_t n_parts = (int32_t)strtol(count, NULL, 10);
    for (int32_t i = 1; i < n_parts; i++) {
        llama_split_prefix(prefix, sizeof prefix, path, 0, n_parts);
        llama_split_path(part, sizeof part, prefix, i, n_parts);
        TRY(add_file(model, part));
    }
    return BOUGH_OK;
}
