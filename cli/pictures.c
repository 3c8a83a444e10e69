#include "pictures.h"

#include "program.h"

#include <stdlib.h>
#include <unistd.h>

#define CHOICE(field) .offset = offsetof(struct picture_choice, field)

const struct flag picture_flags[] = {
    {0, "image", "FILE", "a PNG or JPEG to put before the text; repeatable", FLAG_LIST,
     CHOICE(paths), 0, MAX_PICTURES},
    {0},
};

int pictures_vet(const struct picture_choice *choice)
{
    const char *flag = projector_flag_given(&choice->projector);
    return flag && choice->paths.n_items == 0 ? fail("%s needs --image", flag) : EXIT_OK;
}

/* The pixels are let go again, since those of many pictures would take gigabytes. */
static int read_picture(const char *path, struct input *file)
{
    if (input_is_stdin(path)) return fail("--image takes a file; stdin is /dev/stdin");
    TRY(input_read_exact(path, file));
    uint8_t *rgb;
    if (bough_image_decode(file->text, file->n_bytes, &rgb, &(int32_t){0}, &(int32_t){0}) !=
        BOUGH_OK)
        return fail("%s: %s", path, bough_last_error());
    bough_free(rgb);
    return EXIT_OK;
}

int pictures_read(const struct picture_choice *choice, struct pictures *pictures)
{
    int code = EXIT_OK;
    for (size_t i = 0; i < choice->paths.n_items && code == EXIT_OK; i++)
        code = read_picture(choice->paths.items[i], &pictures->items[pictures->n_items++].file);
    return code;
}

static int open_projector(const struct picture_choice *choice,
                          const struct model_choice *model_choice, bough_model *model,
                          const bough_tree_options *engine, bough_projector **projector)
{
    char *found = NULL;
    if (!choice->projector.path) {
        TRY_EXIT(bough_pull_projector(model_choice->name, NULL, &found));
        if (!found)
            return fail("--image: %s is a text model: it has no projector. If one belongs to it, "
                        "give --mmproj FILE",
                        model_choice->name);
    }
    const bough_projector_options options =
        projector_options(&choice->projector, model_choice, engine);
    bough_status status =
        bough_projector_load(model, found ? found : choice->projector.path, &options, projector);
    bough_free(found);
    return exit_code(status);
}

static int encode(bough_projector *projector, struct picture *picture)
{
    const struct input *file = &picture->file;
    if (isatty(STDERR_FILENO)) notice("encoding %s", file->name);
    if (bough_image_encode(projector, file->text, file->n_bytes, &picture->image) != BOUGH_OK)
        return fail("%s: %s", file->name, bough_last_error());
    return exit_code(bough_image_get_info(picture->image, &picture->info, sizeof picture->info));
}

int pictures_encode(const struct picture_choice *choice, const struct model_choice *model_choice,
                    bough_model *model, const bough_tree_options *engine, struct pictures *pictures)
{
    bough_projector *projector = NULL;
    int code = open_projector(choice, model_choice, model, engine, &projector);
    double start_ms = elapsed_ms();
    for (size_t i = 0; i < pictures->n_items && code == EXIT_OK; i++) {
        code = encode(projector, &pictures->items[i]);
        if (pictures->items[i].info.n_microbatch > pictures->n_microbatch)
            pictures->n_microbatch = pictures->items[i].info.n_microbatch;
    }
    pictures->encode_ms = elapsed_ms() - start_ms;
    bough_projector_free(projector);
    return code;
}

void pictures_release(struct pictures *pictures)
{
    for (size_t i = 0; i < pictures->n_items; i++) {
        free(pictures->items[i].file.text);
        bough_image_free(pictures->items[i].image);
    }
}
