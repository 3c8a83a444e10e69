#include "hub/projector.h"

#include "base/util.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { MAX_NAMES_SHOWN = 10 };

/* What tells for a projector, the weightiest first. More is better. */
enum { NAMES_THE_MODEL, IS_NEAR, NAMES_NO_OTHER, SUITS_THE_QUANT, N_MERITS };

struct candidate {
    const struct listed_file *file;
    struct path subject;
    size_t merits[N_MERITS];
};

const struct quant *projector_quant(const struct quant *quant)
{
    return quant && quant->method == QUANT_DIRECT ? quant : default_quant();
}

static bool is_filler(const char *word, size_t length)
{
    static const char *const fillers[] = {"mmproj", "projector", "model", "gguf"};
    for (size_t i = 0; i < COUNT_OF(fillers); i++)
        if (strlen(fillers[i]) == length && strncasecmp(word, fillers[i], length) == 0) return true;
    return false;
}

/* The words of a file's name that say which model it is: "-smolvlm-256m-" for both
 * SmolVLM-256M-Q4_K_M.gguf and mmproj-smolvlm_256m-f16.gguf, and "-" for mmproj-model-f16.gguf. */
static void read_subject(const char *path, struct path *subject)
{
    size_t n = 0;
    subject->text[n++] = '-';
    for (const char *word = path_last_part(path); *word;) {
        size_t n_quant = strcspn(word, "-. "), length = strcspn(word, "-. _");
        if (quant_find(word, n_quant)) {
            length = n_quant;
        } else if (length > 0 && !is_filler(word, length) &&
                   n + length + 1 < sizeof subject->text) {
            for (size_t i = 0; i < length; i++)
                subject->text[n++] = (char)tolower((uint8_t)word[i]);
            subject->text[n++] = '-';
        }
        word += length + (word[length] != '\0');
    }
    subject->text[n] = '\0';
}

static size_t suitability(const struct quant *quant, const struct quant *model_quant)
{
    static const char *const others[] = {"q8_0", "f32", "bf16", "f16"};
    if (quant == model_quant) return COUNT_OF(others) + 2;
    if (quant == projector_quant(model_quant)) return COUNT_OF(others) + 1;
    for (size_t i = 0; quant && i < COUNT_OF(others); i++)
        if (strcmp(quant->name, others[i]) == 0) return i + 1;
    return 0;
}

static bool assess(const struct listed_file *file, const char *model, struct candidate *candidate)
{
    const char *path = file->path;
    if (!is_gguf_name(path) || !is_projector_name(path) || strcmp(path, model) == 0) return false;
    struct path model_subject;
    read_subject(model, &model_subject);
    read_subject(path, &candidate->subject);
    size_t n_subject = strlen(candidate->subject.text) - 1;
    size_t n_folder = (size_t)(path_last_part(path) - path);
    bool fits = strstr(model_subject.text, candidate->subject.text) != NULL;

    candidate->file = file;
    candidate->merits[NAMES_THE_MODEL] = fits ? n_subject : 0;
    candidate->merits[IS_NEAR] = strncmp(path, model, n_folder) == 0 ? n_folder + 1 : 0;
    candidate->merits[NAMES_NO_OTHER] = fits;
    candidate->merits[SUITS_THE_QUANT] = suitability(quant_in_path(path), quant_in_path(model));
    return true;
}

static size_t first_difference(const struct candidate *a, const struct candidate *b)
{
    size_t i = 0;
    while (i < N_MERITS && a->merits[i] == b->merits[i]) i++;
    return i;
}

/* Whether nothing but the quantisation speaks against another model's projector, or nothing at all
 * against any other. */
static bool is_rival(const struct candidate *other, const struct candidate *best)
{
    size_t merit = first_difference(other, best);
    return merit == N_MERITS ||
           (merit == SUITS_THE_QUANT && strcmp(other->subject.text, best->subject.text) != 0);
}

bough_status projector_choose(const struct listing *listing, const char *name, const char *model,
                              const struct listed_file **chosen)
{
    struct candidate best = {0}, next;
    for (size_t i = 0; i < listing->n_files; i++) {
        if (!assess(&listing->files[i], model, &next)) continue;
        size_t merit = first_difference(&next, &best);
        if (!best.file || (merit < N_MERITS && next.merits[merit] > best.merits[merit]))
            best = next;
    }

    size_t n_rivals = 0;
    for (size_t i = 0; best.file && i < listing->n_files && n_rivals < MAX_NAMES_SHOWN; i++) {
        if (!assess(&listing->files[i], model, &next) || next.file == best.file ||
            !is_rival(&next, &best))
            continue;
        if (n_rivals++ == 0)
            error_set("%s has several projectors that may be the one for %s; give the path of a "
                      "local copy of one: %s",
                      name, model, best.file->path);
        error_set("%s, %s", bough_last_error(), next.file->path);
    }
    *chosen = n_rivals ? NULL : best.file;
    return n_rivals ? BOUGH_ENOTFOUND : BOUGH_OK;
}

/* `folder` is empty or ends in a slash. */
static bough_status choose_in(const char *folder, const char *model, struct path *result)
{
    struct listing listing = {0};
    const struct listed_file *chosen = NULL;
    const char *name = *folder ? folder : "./";
    bough_status status = listing_add_folder(&listing, name);
    if (status == BOUGH_OK) status = projector_choose(&listing, name, model, &chosen);
    if (chosen) status = path_format(result, "%s%s", folder, chosen->path);
    listing_clear(&listing);
    return status;
}

bough_status projector_beside(const char *model, struct path *result)
{
    const char *name = path_last_part(model);
    struct path folder, own;
    result->text[0] = '\0';
    TRY(path_format(&folder, "%.*s", (int)(name - model), model));
    TRY(choose_in(folder.text, name, result));
    if (result->text[0] || name == model) return BOUGH_OK;

    /* The parts of a split model have a folder named after their quantisation, here and on hubs. */
    TRY(path_format(&own, "%.*s", (int)(name - model - 1), model));
    const char *own_name = path_last_part(own.text);
    if (!quant_find(own_name, strlen(own_name))) return BOUGH_OK;
    folder.text[own_name - own.text] = '\0';
    return choose_in(folder.text, name, result);
}
