#include "settings.h"

#include "program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static void mix(uint64_t *hash, const void *bytes, size_t n_bytes)
{
    *hash = XXH3_64bits_withSeed(bytes, n_bytes, *hash);
}

static int mix_flags(uint64_t *hash, const struct job *job)
{
    char *text = NULL;
    size_t n_bytes = 0;
    FILE *out = open_memstream(&text, &n_bytes);
    if (!out) return fail("out of memory");
    const struct flag *const own[] = {prompt_flags, count_flags, reply_flags, decoding_flags,
                                      seed_flags,   bias_flags,  NULL};
    for (size_t i = 0; own[i]; i++) flags_write(own[i], job, out);
    flags_write(chat_flags, &job->chat, out);
    flags_write(picture_flags, &job->pictures, out);
    flags_write(projector_flags, &job->pictures.projector, out);
    flags_write(constraint_flags, &job->constraint, out);
    flags_write(sampling_flags, &job->sampling, out);
    /* A saved leaf and SMC have other defaults, so there a flag counts even at run's default. */
    for (const struct flag *flag = sampling_flags; flag->kind; flag++)
        if (job->load || job->search.options.method == BOUGH_SEARCH_SMC)
            fputc(flag_given(&job->given, (const char *)&job->sampling + flag->offset), out);
    flags_write(verify_flags, &job->verify, out);
    const struct flag *const searching[] = {search_flags, sample_flags, method_flags, NULL};
    for (size_t i = 0; searching[i]; i++) flags_write(searching[i], &job->search, out);
    fprintf(out, "%d %d %d", job->search.active, job->search.options.method, job->tree.cache_type);
    int code = fclose(out) == 0 ? EXIT_OK : fail("out of memory");
    mix(hash, text, n_bytes);
    free(text);
    return code;
}

static int mix_file(uint64_t *hash, const char *path)
{
    FILE *file = fopen(path, "rb");
    char bytes[1 << 16];
    for (size_t n; file && (n = fread(bytes, 1, sizeof bytes, file)) > 0;) mix(hash, bytes, n);
    int code = file && !ferror(file) ? EXIT_OK : fail("cannot read %s: %s", path, strerror(errno));
    if (file) fclose(file);
    return code;
}

int settings_hash(const struct job *job, const struct assets *assets, uint64_t *hash)
{
    bough_model_info info;
    TRY_EXIT(bough_model_get_info(assets->model, &info, sizeof info));
    *hash = info.fingerprint;
    mix(hash, job->constraint.source.text, job->constraint.source.n_bytes);
    mix(hash, job->chat.source.text, job->chat.source.n_bytes);
    mix(hash, job->map.tokens, job->map.n_kept * sizeof *job->map.tokens);
    for (size_t i = 0; i < assets->pictures.n_items; i++)
        mix(hash, assets->pictures.items[i].file.text, assets->pictures.items[i].file.n_bytes);
    int code = mix_flags(hash, job);
    return code == EXIT_OK && job->load ? mix_file(hash, job->load) : code;
}
