#include "hub/import.h"

#include "base/alloc.h"
#include "base/util.h"
#include "hub/fields.h"
#include "hub/files.h"
#include "hub/progress.h"
#include "hub/recipe.h"
#include "hub/safetensors.h"
#include "hub/sentence.h"

#include <sys/stat.h>

enum { ROWS_PER_REPORT = 512, QUANTIZATION_VERSION = 2 };

const char *const import_description_files[] = {"config.json",
                                                "generation_config.json",
                                                "tokenizer.json",
                                                "tokenizer_config.json",
                                                "chat_template.jinja",
                                                "chat_template.json",
                                                "additional_chat_templates/tool_use.jinja",
                                                "preprocessor_config.json",
                                                SENTENCE_MODULES,
                                                SENTENCE_POOLING,
                                                SENTENCE_ENCODER,
                                                SENTENCE_PROMPTS,
                                                NULL};

static const struct architecture {
    const char *class_name, *model_type;
    bough_status (*fill[2])(struct recipe *recipe); /* for each import_part that it has */
} architectures[] = {
    {"LlamaForCausalLM", "llama", {llama_recipe}},
    {"MistralForCausalLM", "mistral", {mistral_recipe}},
    {"Qwen2ForCausalLM", "qwen2", {qwen2_recipe}},
    {"Qwen3ForCausalLM", "qwen3", {qwen3_recipe}},
    {"Idefics3ForConditionalGeneration", "idefics3", {idefics3_recipe, idefics3_projector_recipe}},
    {"BertModel", "bert", {bert_recipe}},
    {"BertForSequenceClassification", "bert", {bert_classifier_recipe}},
};

struct import {
    struct recipe recipe;
    const struct architecture *architecture;
    enum import_part part;
    struct safetensors *weights;
    struct stored_tensor *stored; /* [recipe.n_tensors]; no path where nothing is read */
    void *raw_row;
    float *row;
    const bough_pull_options *options;
    const char *item;
    uint64_t bytes_read, bytes_to_read;
};

static bough_status read_config(struct import *import, const char *folder)
{
    import->recipe.folder = folder;
    TRY(file_read_json(folder, "config.json", true, &import->recipe.config));
    const char *name = text_of(json_array_get(field(import->recipe.config, "architectures"), 0));
    const char *type = text_of(field(import->recipe.config, "model_type"));
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        import->architecture = &architectures[i];
        if (*name ? strcmp(name, architectures[i].class_name) == 0
                  : strcmp(type, architectures[i].model_type) == 0)
            return BOUGH_OK;
    }
    if (!*name && !*type)
        return FAIL(BOUGH_EFORMAT, "%s/config.json names no architecture", folder);
    error_set("%s/config.json: the architecture %.80s can't be imported (only", folder,
              *name ? name : type);
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        error_set("%s%s %s", bough_last_error(), i ? "," : "", architectures[i].class_name);
    return FAIL(BOUGH_EUNSUPPORTED, "%s)", bough_last_error());
}

static bough_status read_recipe(struct import *import, const char *folder)
{
    TRY(read_config(import, folder));
    if (field(import->recipe.config, "quantization_config"))
        return config_refuse(&import->recipe, "quantization_config", "");
    if (!import->architecture->fill[import->part])
        return FAIL(BOUGH_EFORMAT, "%s/config.json has changed during the import", folder);
    TRY(writer_create(&import->recipe.writer));
    return import->architecture->fill[import->part](&import->recipe);
}

/* Frees the import, and passes its status on. */
static bough_status finish(struct import *import, bough_status status)
{
    struct recipe *recipe = &import->recipe;
    for (size_t i = 0; i < recipe->n_tensors; i++) bough_free(recipe->tensors[i].values);
    bough_free(recipe->tensors);
    json_decref(recipe->config);
    writer_free(recipe->writer);
    safetensors_close(import->weights);
    bough_free(import->stored);
    bough_free(import->raw_row);
    bough_free(import->row);
    if (status != BOUGH_EUNSUPPORTED) return status;
    return FAIL(status, "%s; use a GGUF of this model instead", bough_last_error());
}

static bough_status check_quant(const struct quant *quant)
{
    if (quant->method != QUANT_DOWNLOAD) return BOUGH_OK;
    return FAIL(BOUGH_EUNSUPPORTED, "safetensors can't be imported as %s", quant->name);
}

bough_status import_check_architecture(const char *folder, const struct quant *quant,
                                       bool *has_projector)
{
    struct import import = {0};
    bough_status status = read_config(&import, folder);
    *has_projector = status == BOUGH_OK && import.architecture->fill[IMPORT_PROJECTOR];
    return finish(&import, status == BOUGH_OK ? check_quant(quant) : status);
}

bough_status import_check_description(const char *folder, enum import_part part)
{
    struct import import = {.recipe.warnings = BOUGH_LOG_DEBUG, .part = part};
    return finish(&import, read_recipe(&import, folder));
}

static struct tensor_shape kept_shape(const struct tensor_recipe *tensor)
{
    struct tensor_shape shape = tensor->shape;
    if (tensor->n_kept_rows) shape.n_rows = tensor->n_kept_rows;
    return shape;
}

/* Leaves `stored` empty for an optional tensor that is absent. */
static bough_status find_source(struct import *import, const struct tensor_recipe *tensor,
                                struct stored_tensor *stored)
{
    const char *prefix = import->recipe.optional_prefix;
    char prefixed[2 * SOURCE_NAME_BYTES];
    snprintf(prefixed, sizeof prefixed, "%s%s", prefix ? prefix : "", tensor->source);
    const char *names[] = {tensor->source, prefixed, tensor->other_source}, *found = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !found; i++)
        if (names[i] && safetensors_has(import->weights, names[i])) found = names[i];
    if (!found && tensor->optional) return BOUGH_OK;

    TRY(safetensors_take(import->weights, found ? found : tensor->source, tensor->shape, stored));
    struct tensor_shape shape = kept_shape(tensor);
    import->bytes_to_read += weights_size(stored->type, shape.n_rows * MAX(shape.n_columns, 1));
    return BOUGH_OK;
}

/* Finds every tensor of the recipe, and declares it to the writer. */
static bough_status find_tensors(struct import *import, const struct quant *quant)
{
    struct recipe *recipe = &import->recipe;
    TRY(safetensors_open(recipe->folder, &import->weights));
    import->stored = mem_alloc(recipe->n_tensors, sizeof *import->stored);
    if (!import->stored) return FAIL_NO_MEMORY();

    size_t longest_row = 1;
    for (size_t i = 0; i < recipe->n_tensors; i++) {
        const struct tensor_recipe *tensor = &recipe->tensors[i];
        struct stored_tensor *stored = &import->stored[i];
        if (!tensor->values) TRY(find_source(import, tensor, stored));
        if (!tensor->values && !stored->path) continue;
        /* The quantiser is given the weights as they came, so they are rounded once. */
        enum weight_type type = quant->method == QUANT_DIRECT ? quant->type : stored->type;
        writer_add_tensor(recipe->writer, tensor->name, tensor->always_f32 ? WEIGHTS_F32 : type,
                          kept_shape(tensor));
        longest_row = MAX(longest_row, tensor->shape.n_columns);
    }

    const char *unused = safetensors_left_over(import->weights, recipe->is_spare);
    if (unused)
        return FAIL(BOUGH_EUNSUPPORTED, "%s: config.json has no place for tensor %s",
                    recipe->folder, unused);
    import->raw_row = mem_alloc(longest_row, sizeof(float));
    import->row = mem_alloc(longest_row, sizeof(float));
    return import->raw_row && import->row ? BOUGH_OK : FAIL_NO_MEMORY();
}

static size_t source_row(size_t row, size_t interleave)
{
    if (!interleave) return row;
    size_t in_group = row % interleave;
    return row - in_group + in_group / 2 + in_group % 2 * (interleave / 2);
}

static bough_status written(bough_status status, const char *path)
{
    return status == BOUGH_EIO ? FAIL_FILE("write", path) : status;
}

static bough_status copy_tensor(struct import *import, const struct tensor_recipe *tensor,
                                const struct stored_tensor *stored, const char *path)
{
    struct tensor_shape shape = kept_shape(tensor);
    size_t n = MAX(shape.n_columns, 1), row_bytes = weights_size(stored->type, n);
    for (size_t row = 0; row < shape.n_rows; row++) {
        if (row % ROWS_PER_REPORT == 0)
            TRY(report(import->options, BOUGH_PULL_IMPORT, import->item, import->bytes_read,
                       import->bytes_to_read));
        uint64_t offset = stored->offset + source_row(row, tensor->interleave) * row_bytes;
        TRY(file_read_at(stored->fd, stored->path, offset, import->raw_row, row_bytes));
        weights_to_float(stored->type, import->raw_row, import->row, n);
        bough_status status = writer_put(import->recipe.writer, import->row, n);
        if (status == BOUGH_EFORMAT || status == BOUGH_ELIMIT)
            return FAIL(status, "%s: tensor %s %s", stored->path, tensor->source,
                        bough_last_error());
        TRY(written(status, path));
        import->bytes_read += row_bytes;
    }
    return BOUGH_OK;
}

static bough_status copy_tensors(struct import *import, FILE *file, const char *path)
{
    const struct recipe *recipe = &import->recipe;
    TRY(written(writer_start(recipe->writer, file), path));
    for (size_t i = 0; i < recipe->n_tensors; i++) {
        const struct tensor_recipe *tensor = &recipe->tensors[i];
        if (tensor->values)
            TRY(written(writer_put(recipe->writer, tensor->values, tensor->shape.n_rows), path));
        else if (import->stored[i].path)
            TRY(copy_tensor(import, tensor, &import->stored[i], path));
    }
    return report(import->options, BOUGH_PULL_IMPORT, import->item, import->bytes_read,
                  import->bytes_to_read);
}

static bough_status write_gguf(struct import *import, const char *folder, const struct quant *quant,
                               const char *path)
{
    TRY(check_quant(quant));
    TRY(read_recipe(import, folder));
    TRY(find_tensors(import, quant));
    writer_set_u32(import->recipe.writer, "general.file_type", (uint32_t)quant->file_type);
    writer_set_u32(import->recipe.writer, "general.quantization_version", QUANTIZATION_VERSION);

    FILE *file = fopen(path, "wbe");
    if (!file) return FAIL_FILE("create", path);
    bough_status status = copy_tensors(import, file, path);
    if (fclose(file) != 0 && status == BOUGH_OK) return FAIL_FILE("write", path);
    return status;
}

struct watch {
    const bough_pull_options *options;
    const char *item, *path;
    bough_status status;
};

static void report_size(void *user)
{
    struct watch *watch = user;
    struct stat info;
    uint64_t size = stat(watch->path, &info) == 0 ? (uint64_t)info.st_size : 0;
    if (watch->status == BOUGH_OK)
        watch->status = report(watch->options, BOUGH_PULL_QUANTIZE, watch->item, size, 0);
}

bough_status import_folder(const char *folder, enum import_part part, const struct quant *quant,
                           const char *scratch, const char *path, const bough_pull_options *options)
{
    struct path imported, quantised;
    TRY(path_format(&imported, "%s/imported", scratch));
    TRY(path_format(&quantised, "%s/quantised", scratch));
    struct import import = {.recipe.warnings = BOUGH_LOG_WARNING,
                            .part = part,
                            .options = options,
                            .item = path_last_part(path)};
    TRY(finish(&import, write_gguf(&import, folder, quant, imported.text)));
    if (quant->method == QUANT_DIRECT) return file_publish(imported.text, path);

    /* A request to stop takes effect afterwards, and the finished work is kept. */
    struct watch watch = {options, path_last_part(path), quantised.text, BOUGH_OK};
    TRY(written(quant_convert(imported.text, quantised.text, quant, report_size, &watch),
                quantised.text));
    TRY(file_publish(quantised.text, path));
    return watch.status;
}
