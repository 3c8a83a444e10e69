#include "serve_models.h"

#include "program.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CHOICE(field) .offset = offsetof(struct serve_choice, field)

const struct flag serve_model_flags[] = {
    {0, "alias", "NAME", "what answers call the model (its own name)", FLAG_TEXT, CHOICE(alias)},
    {0, "embed-model", "MODEL", "a second model, for /v1/embeddings", FLAG_TEXT, CHOICE(embedder)},
    {0, "pooling", "model|mean|first|last", "which tokens make a vector (model)", FLAG_CHOICE,
     CHOICE(pooling)},
    {0, "rerank-model", "MODEL", "a cross-encoder for /v1/rerank (-m judges)", FLAG_TEXT,
     CHOICE(reranker)},
    {0, "no-mmproj", NULL, "load no projector, and refuse images", FLAG_SWITCH,
     CHOICE(no_projector)},
    {0},
};

int serve_choice_settle(struct serve_choice *choice)
{
    const char *flag = projector_flag_given(&choice->projector);
    if (flag && choice->no_projector) return fail("%s does not go with --no-mmproj", flag);
    return chat_read(&choice->chat);
}

/* Clients need not learn where a file lies. */
static const char *public_name(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash && slash[1] && access(name, F_OK) == 0 ? slash + 1 : name;
}

static int make_encoder(const struct serve_choice *choice, bough_model *model,
                        bough_pooling pooling, bough_encoder **encoder)
{
    bough_encoder_options options;
    bough_encoder_options_init(&options, sizeof options);
    options.pooling = pooling;
    options.n_microbatch = choice->scheduler.tree.n_microbatch;
    options.n_threads = choice->scheduler.tree.n_threads;
    options.kernels = choice->scheduler.tree.kernels;
    options.should_abort = server_should_abort;
    return exit_code(bough_encoder_create(model, &options, encoder));
}

static int open_encoder(const struct serve_choice *choice, const char *name, bough_pooling pooling,
                        bough_encoder **encoder)
{
    struct model_choice other = choice->main;
    other.name = name;
    bough_model *model = NULL;
    int code = model_open(&other, &model);
    if (code == EXIT_OK) code = make_encoder(choice, model, pooling, encoder);
    bough_model_free(model);
    return code;
}

static int open_second_models(const struct serve_choice *choice, struct server_models *lent)
{
    if (choice->embedder) {
        lent->embedder_name = public_name(choice->embedder);
        int code = open_encoder(choice, choice->embedder, choice->pooling, &lent->embedder);
        if (code != EXIT_OK) return code;
        bough_encoder_info info;
        TRY_EXIT(bough_encoder_get_info(lent->embedder, &info, sizeof info));
        if (info.pooling == BOUGH_POOL_RANK)
            return fail("--embed-model: %s is a reranker; give it to --rerank-model",
                        choice->embedder);
    }
    if (!choice->reranker) return EXIT_OK;
    lent->reranker_name = public_name(choice->reranker);
    return open_encoder(choice, choice->reranker, BOUGH_POOL_RANK, &lent->reranker);
}

/* Many cross-encoders' files have the head and name no pooling. */
static int use_main_as_encoder(const struct serve_choice *choice, const bough_model_info *info,
                               struct server_models *lent)
{
    bough_pooling pooling = choice->pooling && !choice->embedder ? choice->pooling : info->pooling;
    if (pooling == BOUGH_POOL_NONE && info->generates) return EXIT_OK;
    bool ranks = pooling == BOUGH_POOL_NONE || pooling == BOUGH_POOL_RANK;
    if (ranks ? choice->reranker : choice->embedder)
        return fail("-m and %s name two models for one route",
                    ranks ? "--rerank-model" : "--embed-model");
    *(ranks ? &lent->reranker_name : &lent->embedder_name) = lent->name;
    return make_encoder(choice, lent->model, ranks ? BOUGH_POOL_RANK : pooling,
                        ranks ? &lent->reranker : &lent->embedder);
}

/* A model whose own template is missing or broken can still complete text. */
static void open_template(const struct serve_choice *choice, struct serve_models *models)
{
    const struct input *source = &choice->chat.source;
    if (bough_template_create(models->lent.model, source->text, source->n_bytes,
                              &models->chat_template) != BOUGH_OK) {
        snprintf(models->template_error, sizeof models->template_error, "%s", bough_last_error());
        notice("warning: chats will be refused: %s", models->template_error);
    }
    models->lent.chat_template = models->chat_template;
    models->lent.template_error = models->template_error;
    models->lent.variables = chat_variables(&choice->chat);
}

/* A projector that merely lies beside the model's file may be another model's. */
static int open_projector(const struct serve_choice *choice, struct server_models *lent)
{
    if (choice->no_projector) return EXIT_OK;
    bough_projector_options options =
        projector_options(&choice->projector, &choice->main, &choice->scheduler.tree);
    options.should_abort = server_should_abort;
    if (choice->projector.path)
        return exit_code(
            bough_projector_load(lent->model, choice->projector.path, &options, &lent->projector));

    char *path = NULL;
    bough_status status = bough_pull_projector(choice->main.name, NULL, &path);
    if (path) status = bough_projector_load(lent->model, path, &options, &lent->projector);
    if (status != BOUGH_OK) notice("warning: images will be refused: %s", bough_last_error());
    bough_free(path);
    return EXIT_OK;
}

static int start_generating(const struct serve_choice *choice, struct serve_models *models)
{
    struct server_models *lent = &models->lent;
    open_template(choice, models);
    int code = open_projector(choice, lent);
    if (code != EXIT_OK) return code;
    models->judge_options = choice->scheduler.tree;
    models->judge_options.n_cells = models->judge_options.n_sequences = 0;
    models->judge_options.should_abort = server_should_abort;
    lent->judge_options = &models->judge_options;
    struct scheduler_error error;
    lent->scheduler = scheduler_create(lent->model, &choice->scheduler, &error);
    return lent->scheduler ? EXIT_OK : fail("%s", error.message);
}

int serve_models_load(const struct serve_choice *choice, struct serve_models *models)
{
    struct server_models *lent = &models->lent;
    TRY(model_open(&choice->main, &lent->model));
    lent->name = choice->alias ? choice->alias : public_name(choice->main.name);
    bough_model_info info;
    TRY_EXIT(bough_model_get_info(lent->model, &info, sizeof info));
    int code = use_main_as_encoder(choice, &info, lent);
    if (code == EXIT_OK) code = open_second_models(choice, lent);
    if (code != EXIT_OK) return code;
    if (info.generates && info.pooling == BOUGH_POOL_NONE) return start_generating(choice, models);
    if (!choice->chat.template_path && !choice->projector.path) return EXIT_OK;
    return fail("--chat-template and --mmproj need a generative model, and %s is not one",
                choice->main.name);
}

void serve_models_release(struct serve_models *models)
{
    struct server_models *lent = &models->lent;
    scheduler_free(lent->scheduler);
    bough_projector_free(lent->projector);
    bough_template_free(models->chat_template);
    bough_encoder_free(lent->embedder);
    bough_encoder_free(lent->reranker);
    bough_model_free(lent->model);
}
