/* Times stock llama.cpp's vision encoder on one tile, for compare_images.py:
 * image_peer MODEL PROJECTOR THREADS FLASH */
#include "peer.h"

#include <mtmd.h>
#include <string.h>

enum { SIDE = 512 };

static const mtmd_input_chunk *first_tile(mtmd_context *mtmd, mtmd_input_chunks *chunks)
{
    static unsigned char rgb[SIDE * SIDE * 3];
    for (size_t i = 0; i < sizeof rgb; i++) rgb[i] = (unsigned char)(i / 7);
    mtmd_bitmap *bitmap = mtmd_bitmap_init(SIDE, SIDE, rgb);
    mtmd_input_text text = {.text = mtmd_default_marker(), .parse_special = true};
#ifdef STOCK_PEER /* a later release than ours */
    text.text_len = strlen(text.text);
#endif
    check(mtmd_tokenize(mtmd, chunks, &text, &(const mtmd_bitmap *){bitmap}, 1) == 0, "no tiles");
    mtmd_bitmap_free(bitmap);
    return mtmd_input_chunks_get(chunks, 1);
}

int main(int argc, char **argv)
{
    check(argc == 5, "usage: image_peer MODEL PROJECTOR THREADS FLASH");
    struct llama_model *model = load(argv[1]);
    mtmd_log_set(log_errors, NULL);
    struct mtmd_context_params params = mtmd_context_params_default();
    params.n_threads = number(argv[3]);
    params.flash_attn_type = context_params(1, number(argv[4])).flash_attn_type;
    mtmd_context *mtmd = mtmd_init_from_file(argv[2], model, params);
    check(mtmd, "the projector did not load");

    mtmd_input_chunks *chunks = mtmd_input_chunks_init();
    const mtmd_input_chunk *tile = first_tile(mtmd, chunks);
    check(mtmd_input_chunk_get_type(tile) == MTMD_INPUT_CHUNK_TYPE_IMAGE, "that is no tile");
    double start_ms = now_ms();
    check(mtmd_encode_chunk(mtmd, tile) == 0, "the encoder failed");
    fprintf(stderr, "encoded in %.0f ms\n", now_ms() - start_ms);

    mtmd_input_chunks_free(chunks);
    mtmd_free(mtmd);
    llama_model_free(model);
    return 0;
}
