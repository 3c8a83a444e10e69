/* Takes the place of ggml's BLAS back end in a wheel. bough unloads that back end at start-up, but
 * libggml is linked to it, and conda-forge's would bring MKL along. ggml skips a back end that
 * registers as NULL. */
#include <stddef.h>

void *ggml_backend_blas_reg(void);

void *ggml_backend_blas_reg(void)
{
    return NULL;
}
