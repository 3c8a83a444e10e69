#include "jinja/jinja.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "jinja/machine.h"

/* What a rendering may take. Most templates need some tens of steps for each value. A few, such as
 * Gemma 4's, go through all messages for each one, so the first values are granted enough for that
 * in a conversation of thousands. */
enum {
    COMPILE_STEPS = 1 << 25,
    BASE_STEPS = 1 << 23,
    PROBE_STEPS = 1 << 19,
    N_EARLY_VALUES = 1 << 16,
    STEPS_PER_EARLY_VALUE = 1 << 13,
    STEPS_PER_VALUE = 1 << 8,
    STEPS_PER_BYTE = 64,
    BASE_MEMORY = 64 << 20,
    PROBE_MEMORY = 4 << 20,
    MEMORY_PER_VALUE = 4 << 10,
    MEMORY_PER_BYTE = 64
};

struct jinja {
    struct run run; /* whose arena holds the rest */
    struct value source;
    struct dict words;
    const struct node *statements;
};

/* ---- Compiling --------------------------------------------------------------------------- */

static void compile(void *argument)
{
    struct jinja *jinja = argument;
    struct run *run = &jinja->run;
    struct value text = py_replace(run, jinja->source, py_text("\r\n"), py_text("\n"), -1);
    text = py_replace(run, text, py_text("\r"), py_text("\n"), -1);
    if (text.n > 0 && text.bytes[text.n - 1] == '\n') text.n--; /* as Jinja does */
    jinja->source = py_bytes(py_c_string(run, text), text.n, false);
    jinja->statements = jinja_parse(run, jinja_tokenize(run, jinja->source, &jinja->words));
}

bough_status jinja_compile(const char *text, size_t n_bytes, struct jinja **jinja)
{
    if (n_bytes > BOUGH_MAX_TEMPLATE_BYTES)
        return FAIL(BOUGH_ELIMIT, "the chat template has %zu bytes, and the limit is %zu", n_bytes,
                    BOUGH_MAX_TEMPLATE_BYTES);
    size_t n_valid = utf8_valid_prefix(text, n_bytes);
    if (n_valid < n_bytes)
        return FAIL(BOUGH_EFORMAT, "the chat template is not UTF-8: byte 0x%02X at offset %zu",
                    (uint8_t)text[n_valid], n_valid);
    struct jinja *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    made->source = py_bytes(text, n_bytes, false);
    made->run.fault = BOUGH_EFORMAT;
    made->run.steps_left = COMPILE_STEPS;
    made->run.memory_left = BASE_MEMORY;
    bough_status status = jinja_guard(&made->run, compile, made);
    if (status == BOUGH_OK)
        *jinja = made;
    else
        jinja_free(made);
    return status;
}

void jinja_free(struct jinja *jinja)
{
    if (jinja) jinja_release(&jinja->run);
    bough_free(jinja);
}

const char *jinja_source(const struct jinja *jinja)
{
    return jinja->source.bytes;
}

bool jinja_mentions(const struct jinja *jinja, const char *word)
{
    for (size_t i = 0; i < jinja->words.count; i++)
        if (py_is(jinja->words.keys[i], word)) return true;
    return false;
}

/* ---- Rendering --------------------------------------------------------------------------- */

struct rendering {
    struct run run;
    const struct jinja *jinja;
    const struct jinja_input *input;
    size_t n_values; /* of the input, so far */
    struct value text;
};

static void grant(struct rendering *r, size_t n_bytes)
{
    r->run.steps_left += r->n_values++ < N_EARLY_VALUES ? STEPS_PER_EARLY_VALUE : STEPS_PER_VALUE;
    r->run.steps_left += n_bytes * STEPS_PER_BYTE;
    r->run.memory_left += MEMORY_PER_VALUE + n_bytes * MEMORY_PER_BYTE;
}

static struct value string_of(struct run *run, const json_t *json)
{
    struct value rest = py_bytes(json_string_value(json), json_string_length(json), true);
    struct value string = py_text("");
    for (size_t at; (at = py_find(run, rest, py_text(JINJA_TRUSTED), 0)) != NOT_FOUND;) {
        py_append(run, &string, py_cut(rest, 0, at));
        rest = py_cut(rest, at + 1, rest.n);
        rest.foreign = !rest.foreign;
    }
    py_append(run, &string, rest);
    return string;
}

static struct value scalar_of(struct run *run, const json_t *json)
{
    if (json_is_string(json)) return string_of(run, json);
    if (json_is_null(json)) return py_none();
    if (json_is_boolean(json)) return py_bool(json_is_true(json));
    struct value number =
        json_is_real(json) ? py_float(json_real_value(json)) : py_int(json_integer_value(json));
    number.foreign = true;
    return number;
}

static struct value value_of(struct rendering *r, json_t *json)
{
    struct run *run = &r->run;
    struct value value = py_empty(PY_LIST);
    grant(r, json_string_length(json));
    descend(run);
    if (json_is_object(json)) {
        value = py_new_dict(run);
        for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
            struct value key =
                py_bytes(json_object_iter_key(at), json_object_iter_key_len(at), true);
            grant(r, key.n);
            py_put(run, value.dict, key, value_of(r, json_object_iter_value(at)));
        }
    } else if (json_is_array(json)) {
        for (size_t i = 0; i < json_array_size(json); i++)
            py_push(run, &value, value_of(r, json_array_get(json, i)));
    } else {
        value = scalar_of(run, json);
    }
    ascend(run);
    return value;
}

static void render(void *argument)
{
    struct rendering *r = argument;
    struct value variables = value_of(r, r->input->variables);
    r->text = jinja_execute(&r->run, r->jinja->statements, *variables.dict);
}

static bough_status hand_over(struct value text, struct jinja_output *output)
{
    char *bytes = mem_alloc(2 * text.n + 1, 1);
    if (!bytes) return FAIL_NO_MEMORY();
    bool *foreign = (bool *)bytes + text.n + 1;
    memcpy(bytes, text.bytes, text.n);
    py_copy_origins(foreign, text);
    *output = (struct jinja_output){bytes, foreign, text.n};
    return BOUGH_OK;
}

bough_status jinja_render(const struct jinja *jinja, const struct jinja_input *input,
                          struct jinja_output *output)
{
    struct rendering r = {.jinja = jinja, .input = input};
    r.run.fault = BOUGH_EINVAL;
    r.run.steps_left = input->is_probe ? PROBE_STEPS : BASE_STEPS;
    r.run.memory_left = input->is_probe ? PROBE_MEMORY : BASE_MEMORY;
    bough_status status = jinja_guard(&r.run, render, &r);
    if (status == BOUGH_OK) status = hand_over(r.text, output);
    jinja_release(&r.run);
    return status;
}
