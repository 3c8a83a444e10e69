#include "engine/quant.h"

#include "base/error.h"
#include "base/util.h"
#include "engine/runtime.h"

#include <errno.h>
#include <llama.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* clang-format off */
#define MIXED(name, type) {name, QUANT_MIXED, LLAMA_FTYPE_MOSTLY_##type, WEIGHTS_F32}
#define DOWNLOAD(name) {name, QUANT_DOWNLOAD, LLAMA_FTYPE_GUESSED, WEIGHTS_F32}

static const struct quant quants[] = {
    {"f32", QUANT_DIRECT, LLAMA_FTYPE_ALL_F32, WEIGHTS_F32},
    {"f16", QUANT_DIRECT, LLAMA_FTYPE_MOSTLY_F16, WEIGHTS_F16},
    {"bf16", QUANT_DIRECT, LLAMA_FTYPE_MOSTLY_BF16, WEIGHTS_BF16},
    {"q8_0", QUANT_DIRECT, LLAMA_FTYPE_MOSTLY_Q8_0, WEIGHTS_Q8_0},
    MIXED("q6_k", Q6_K),
    MIXED("q5_k_m", Q5_K_M), MIXED("q5_k_s", Q5_K_S), MIXED("q5_k", Q5_K_M),
    MIXED("q5_1", Q5_1), MIXED("q5_0", Q5_0),
    MIXED("q4_k_m", Q4_K_M), MIXED("q4_k_s", Q4_K_S), MIXED("q4_k", Q4_K_M),
    MIXED("q4_1", Q4_1), MIXED("q4_0", Q4_0), MIXED("iq4_nl", IQ4_NL), MIXED("iq4_xs", IQ4_XS),
    MIXED("q3_k_l", Q3_K_L), MIXED("q3_k_m", Q3_K_M), MIXED("q3_k_s", Q3_K_S),
    MIXED("q3_k", Q3_K_M), MIXED("q2_k", Q2_K),
    DOWNLOAD("q8_k_xl"), DOWNLOAD("q6_k_xl"), DOWNLOAD("q6_k_l"), DOWNLOAD("q5_k_xl"),
    DOWNLOAD("q5_k_l"), DOWNLOAD("q4_k_xl"), DOWNLOAD("q4_k_l"), DOWNLOAD("q3_k_xl"),
    DOWNLOAD("q2_k_xl"), DOWNLOAD("q2_k_l"), DOWNLOAD("q2_k_s"),
    DOWNLOAD("iq3_m"), DOWNLOAD("iq3_s"), DOWNLOAD("iq3_xs"), DOWNLOAD("iq3_xxs"),
    DOWNLOAD("iq2_m"), DOWNLOAD("iq2_s"), DOWNLOAD("iq2_xs"), DOWNLOAD("iq2_xxs"),
    DOWNLOAD("iq1_m"), DOWNLOAD("iq1_s"), DOWNLOAD("tq2_0"), DOWNLOAD("tq1_0"),
    DOWNLOAD("mxfp4"), DOWNLOAD("mxfp4_moe"),
};
/* clang-format on */

const struct quant *quant_find(const char *name, size_t length)
{
    /* Some publishers write F16 and F32 this way. */
    if (length == 4 && strncasecmp(name, "fp16", 4) == 0) name = "f16", length = 3;
    if (length == 4 && strncasecmp(name, "fp32", 4) == 0) name = "f32", length = 3;
    for (size_t i = 0; i < COUNT_OF(quants); i++)
        if (strlen(quants[i].name) == length && strncasecmp(quants[i].name, name, length) == 0)
            return &quants[i];
    return NULL;
}

bough_status quant_parse(const char *name, const struct quant **quant)
{
    *quant = quant_find(name, strlen(name));
    if (*quant) return BOUGH_OK;
    error_set("unknown quantisation '%.64s'; the choices are %s", name, quants[0].name);
    for (size_t i = 1; i < COUNT_OF(quants); i++) {
        bool first_download =
            quants[i].method == QUANT_DOWNLOAD && quants[i - 1].method != QUANT_DOWNLOAD;
        error_set("%s%s %s", bough_last_error(),
                  first_download ? ", and where a repository has such a GGUF," : ",",
                  quants[i].name);
    }
    return BOUGH_EINVAL;
}

struct conversion {
    const char *from, *to;
    llama_model_quantize_params params;
    bool failed;
    int error_number;
    char cause[256];
    atomic_bool finished;
};

static void *convert(void *argument)
{
    struct conversion *job = argument;
    engine_begin();
    errno = 0;
    job->failed = llama_model_quantize(job->from, job->to, &job->params) != 0;
    /* A failed write comes back as "iostream error", and only errno tells why. */
    job->error_number = errno;
    snprintf(job->cause, sizeof job->cause, "%s", engine_error());
    atomic_store(&job->finished, true);
    return NULL;
}

bough_status quant_convert(const char *from, const char *to, const struct quant *quant,
                           void (*tick)(void *user), void *user)
{
    struct conversion job = {.from = from, .to = to};
    job.params = llama_model_quantize_default_params();
    job.params.ftype = (enum llama_ftype)quant->file_type;

    /* llama.cpp has no progress callback here, so it gets a thread and we watch. */
    pthread_t thread;
    if (pthread_create(&thread, NULL, convert, &job) != 0)
        return FAIL(BOUGH_ENOMEM, "cannot start a thread to quantise on");
    tick(user);
    for (unsigned waits = 1; !atomic_load(&job.finished); waits++) {
        if (waits % 10 == 0) tick(user);
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    }
    pthread_join(thread, NULL);

    if (!job.failed) return BOUGH_OK;
    errno = job.error_number;
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EIO) return BOUGH_EIO;
    return FAIL(BOUGH_EENGINE, "cannot quantise to %s: %s", quant->name, job.cause);
}
