#include "foreign.h"

#include <string.h>

static const char *const harmless[] = {
    /* OpenAI. A prediction only saves time. */
    "user", "metadata", "store", "service_tier", "safety_identifier", "prediction",
    "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention",
    /* llama.cpp; the last are the settings of samplers that are off */
    "backend_sampling", "n_cache_reuse", "cache_prompt", "id_slot", "n_keep", "n_discard",
    "timings_per_token", "return_progress", "mirostat_tau", "mirostat_eta", "dynatemp_exponent",
    "xtc_threshold", "dry_base", "dry_allowed_length", "dry_penalty_last_n",
    "dry_sequence_breakers", "adaptive_decay",
    /* vLLM */
    "priority", "request_id", "guided_decoding_backend"};

/* With the values, as a JSON array, at which each changes nothing. The fields that some route reads
 * are here too if another might be sent them. */
static const struct {
    const char *key, *neutral, *advice;
} unsupported[] = {
    /* OpenAI */
    {"audio", "[]", NULL},
    {"best_of", "[1]", "use search with the method best"},
    {"echo", "[false]", "it belongs to /v1/completions"},
    {"function_call", "[\"none\", \"auto\"]", "use tool_choice"},
    {"functions", "[[]]", "use tools"},
    {"modalities", "[[\"text\"]]", NULL},
    {"moderation", "[]", NULL},
    {"suffix", "[\"\"]", NULL},
    {"tool_choice", "[\"none\", \"auto\"]", "it belongs to /v1/chat/completions"},
    {"tools", "[[]]", "it belongs to /v1/chat/completions"},
    {"verbosity", "[\"medium\"]", NULL},
    {"web_search_options", "[]", NULL},
    /* llama.cpp */
    {"adaptive_target", "[-1]", NULL},
    {"dry_multiplier", "[0]", NULL},
    {"dynatemp_range", "[0]", NULL},
    {"embd_normalize", "[2]", NULL},
    {"generation_prompt", "[\"\"]", "use continue_final_message"},
    {"grammar_lazy", "[false]", NULL},
    {"grammar_triggers", "[[]]", NULL},
    {"image_data", "[[]]", "send an image_url part in a message"},
    {"lora", "[[]]", NULL},
    {"min_keep", "[0, 1]", NULL},
    {"mirostat", "[0]", NULL},
    {"mirostat_mode", "[0]", NULL},
    {"n_indent", "[0]", NULL},
    {"n_probs", "[0]", "use logprobs"},
    {"parse_tool_calls", "[true]", NULL},
    {"post_sampling_probs", "[false]", NULL},
    {"reasoning_budget", "[-1]", NULL},
    {"reasoning_budget_tokens", "[-1]", NULL},
    {"reasoning_format", "[\"auto\", \"deepseek\"]", NULL},
    {"response_fields", "[[]]", NULL},
    {"return_tokens", "[false]", "use logprobs"},
    {"samplers", "[]", "the order is fixed"},
    {"t_max_predict_ms", "[0, -1]", NULL},
    {"tfs_z", "[1]", NULL},
    {"thinking_budget_tokens", "[-1]", NULL},
    {"top_n_sigma", "[0, -1]", NULL},
    {"xtc_probability", "[0]", NULL},
    /* vLLM */
    {"allowed_token_ids", "[]", "use a grammar"},
    {"bad_words", "[[]]", "use logit_bias"},
    {"cache_salt", "[]", "all clients share one cache"},
    {"chat_template", "[]", "start the server with --chat-template"},
    {"documents", "[[]]", NULL},
    {"embed_dtype", "[\"float32\"]", NULL},
    {"endianness", "[\"native\", \"little\"]", NULL},
    {"guided_whitespace_pattern", "[]", NULL},
    {"include_reasoning", "[true]", NULL},
    {"include_stop_str_in_output", "[false]", NULL},
    {"length_penalty", "[1]", "it belongs in search"},
    {"logits_processors", "[[]]", NULL},
    {"media_io_kwargs", "[{}]", NULL},
    {"min_tokens", "[0]", NULL},
    {"mm_processor_kwargs", "[{}]", NULL},
    {"normalize", "[true]", NULL},
    {"prompt_embeds", "[]", NULL},
    {"prompt_logprobs", "[]", "use echo with logprobs"},
    {"repetition_detection", "[]", NULL},
    {"return_token_ids", "[false]", NULL},
    {"return_tokens_as_token_ids", "[false]", NULL},
    {"skip_special_tokens", "[true]", NULL},
    {"stop_token_ids", "[[]]", NULL},
    {"structural_tag", "[]", NULL},
    {"thinking_token_budget", "[-1]", NULL},
    {"truncate_prompt_tokens", "[]", NULL},
    {"use_beam_search", "[false]", "use search with the method beam"},
    /* common to others */
    {"epsilon_cutoff", "[0]", NULL},
    {"eta_cutoff", "[0]", NULL},
    {"max_chunks_per_doc", "[]", NULL},
    {"max_tokens_per_doc", "[]", "use truncate"},
    {"no_repeat_ngram_size", "[0]", NULL},
    {"num_beams", "[1]", "use search with the method beam"},
    {"reasoning", "[{}]", "use reasoning_effort"},
    {"smoothing_factor", "[0]", NULL},
    {"top_a", "[0]", NULL},
};

static bool is_among(json_t *value, const char *list)
{
    json_t *values = json_loads(list, 0, NULL);
    bool found = false;
    for (size_t i = 0; i < json_array_size(values); i++) {
        json_t *other = json_array_get(values, i);
        found |= json_is_number(value) && json_is_number(other)
                     ? json_number_value(value) == json_number_value(other)
                     : json_equal(value, other);
    }
    json_decref(values);
    return found;
}

void foreign_vet(const struct field *body)
{
    for (size_t i = 0; i < LENGTH_OF(harmless); i++) field_get(body, harmless[i]);
    for (size_t i = 0; i < LENGTH_OF(unsupported); i++) {
        if (!json_object_get(body->unread, unsupported[i].key)) continue;
        struct field field = field_get(body, unsupported[i].key);
        if (!field.value || is_among(field.value, unsupported[i].neutral)) continue;
        const char *advice = unsupported[i].advice;
        field_refuse(field, "is not supported%s%s", advice ? "; " : "", advice ? advice : "");
        body->call->fault.code = "unsupported_parameter";
    }
}
