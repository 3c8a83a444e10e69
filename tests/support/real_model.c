#include "support/real_model.h"

#include "support/test.h"

char *real_model_path(const char *quant)
{
    bough_pull_options options;
    bough_pull_options_init(&options, sizeof options);
    options.quant = quant;
    char *path = NULL;
    assert_ok(bough_pull(REAL_MODEL, &options, &path));
    return path;
}

bough_model *real_model_load(const char *quant, bool vocab_only)
{
    bough_model_options options;
    bough_model_options_init(&options, sizeof options);
    options.vocab_only = vocab_only;
    char *path = real_model_path(quant);
    bough_model *model = NULL;
    assert_ok(bough_model_load(path, &options, &model));
    bough_free(path);
    return model;
}

bough_model *vision_model_load(const char *quant, char **projector_path)
{
    bough_pull_options options;
    bough_pull_options_init(&options, sizeof options);
    options.quant = quant;
    char *path = NULL;
    bough_model *model = NULL;
    assert_ok(bough_pull(VISION_MODEL, &options, &path));
    assert_ok(bough_model_load(path, NULL, &model));
    if (projector_path) assert_ok(bough_pull_projector(VISION_MODEL, &options, projector_path));
    bough_free(path);
    return model;
}
