/* libFuzzer target: any template either fails with a message or gives UTF-8, in which none of the
 * input's snowmen counts as the template's own. */
#include "base/utf8.h"
#include "jinja/jinja.h"

#include <stdlib.h>
#include <string.h>

#define SNOWMAN "☃"

static const char VARIABLES[] =
    "{\"s\": \" a" SNOWMAN "\\n'é\\u0000\", \"n\": 7, \"x\": -2.5, \"no\": null, \"e\": \"\","
    " \"words\": [\"b\", \"" SNOWMAN "\", \"\"], \"d\": {\"" SNOWMAN "\": [true, {}], \"a\": 1},"
    " \"rows\": [{\"k\": \"" SNOWMAN "\", \"v\": 2}, {\"v\": 1}]}";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static json_t *variables;
    if (!variables) variables = json_loads(VARIABLES, JSON_ALLOW_NUL, NULL);
    struct jinja *jinja = NULL;
    struct jinja_output out = {0};
    bough_status status = jinja_compile((const char *)data, size, &jinja);
    if (status == BOUGH_OK)
        status = jinja_render(jinja, &(struct jinja_input){variables, true}, &out);
    jinja_free(jinja);
    if (status != BOUGH_OK) {
        if (!strstr(bough_last_error(), "the chat template")) abort();
        return 0;
    }
    if (utf8_valid_prefix(out.bytes, out.n_bytes) != out.n_bytes) abort();
    bool has_own = memmem(data, size, SNOWMAN, strlen(SNOWMAN)) || memmem(data, size, "2603", 4);
    for (size_t at = 0; at < out.n_bytes && !has_own; at++)
        if (strncmp(out.bytes + at, SNOWMAN, strlen(SNOWMAN)) == 0 && !out.foreign[at]) abort();
    bough_free(out.bytes);
    return 0;
}
