#include "hub/recipe.h"

#include "base/alloc.h"
#include "hub/fields.h"

#include <float.h>

/* Above any real width, vocabulary or context, and low enough that products of two fit. */
enum { MAX_COUNT = 1 << 24 };

bough_status recipe_add(struct recipe *recipe, const struct tensor_recipe *tensor)
{
    bough_status status = RESERVE(recipe->tensors, recipe->tensors_capacity, recipe->n_tensors + 1);
    if (status == BOUGH_OK)
        recipe->tensors[recipe->n_tensors++] = *tensor;
    else
        bough_free(tensor->values);
    return status;
}

static bough_status missing(const struct recipe *recipe, const char *key)
{
    return FAIL(BOUGH_EFORMAT, "%s/config.json has no %s", recipe->folder, key);
}

bough_status config_count(const struct recipe *recipe, const json_t *object, const char *key,
                          size_t *value)
{
    if (!field(object, key)) return *value ? BOUGH_OK : missing(recipe, key);
    uint64_t count;
    if (!whole_number(field(object, key), MAX_COUNT, &count) || count == 0)
        return FAIL(BOUGH_EFORMAT, "%s/config.json: %s must be a whole number from 1 to %d",
                    recipe->folder, key, MAX_COUNT);
    *value = count;
    return BOUGH_OK;
}

bough_status config_real(const struct recipe *recipe, const json_t *object, const char *key,
                         double *value)
{
    if (!field(object, key)) return *value > 0 ? BOUGH_OK : missing(recipe, key);
    *value = json_number_value(field(object, key));
    if (*value >= FLT_MIN && *value <= FLT_MAX) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT, "%s/config.json: %s must be a positive number", recipe->folder, key);
}
