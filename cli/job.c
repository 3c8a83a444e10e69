#include "job.h"

#include "bias.h"
#include "program.h"

#define JOB(field) .offset = offsetof(struct job, field)

enum { DEFAULT_MAX_TOKENS = 256 };

const struct flag prompt_flags[] = {
    {'f', "file", "FILE", "read the prompt from a file", FLAG_TEXT, JOB(file)},
    {0, "system", "TEXT", "a system message to put before it", FLAG_TEXT, JOB(system)},
    {0, "raw", NULL, "no chat template; control tokens are read as such", FLAG_SWITCH, JOB(raw)},
    {0},
};

const struct flag snapshot_flags[] = {
    {0, "save", "FILE", "write the tree when generation ends", FLAG_TEXT, JOB(save)},
    {0, "load", "FILE", "go on with its leaves; a PROMPT is their next turn", FLAG_TEXT, JOB(load)},
    {0},
};

const struct flag lines_flags[] = {
    {0, "input", "FILE", "JSON lines, each with a \"prompt\" or \"messages\"", FLAG_TEXT,
     JOB(input)},
    {0, "output", "FILE", "their results; a rerun skips those that it has", FLAG_TEXT, JOB(output)},
    {0},
};

const struct flag count_flags[] = {
    {'n', "branches", "N", "how many branches to generate (1)", FLAG_INT, JOB(n_branches), 1,
     MAX_BRANCHES},
    {0, "pick", "all|vote|logprob", "all, the commonest answer, or the likeliest (all)",
     FLAG_CHOICE, JOB(pick)},
    {0},
};

const struct flag width_flags[] = {
    {'n', "branches", "N", "samples, beams, particles, or leaves a pass (8)", FLAG_INT,
     JOB(n_branches), 1, BOUGH_MAX_SEARCH_WIDTH},
    {0, "pick", "all|vote|logprob", "list all, or pick as run does (the search's best)",
     FLAG_CHOICE, JOB(pick)},
    {0},
};

const struct flag reply_flags[] = {
    {0, "max-tokens", "N", "the most tokens for each (256)", FLAG_INT, JOB(max_tokens), 1,
     INT32_MAX},
    {0, "stop", "TEXT", "end a branch before this text; repeatable", FLAG_LIST, JOB(stops), 0,
     BOUGH_MAX_STOPS},
    {0, "answer", "REGEX", "a branch's answer is the last match, or its group", FLAG_TEXT,
     JOB(answer)},
    {0, "json", NULL, "print one JSON object", FLAG_SWITCH, JOB(json)},
    {0},
};

const struct flag decoding_flags[] = {
    {0, "sample-first", NULL, "draw freely, and mask only if that token is illegal", FLAG_SWITCH,
     JOB(sample_first)},
    {0, "jump-forward", NULL, "take text that the grammar forces in one step", FLAG_SWITCH,
     JOB(jump_forward)},
    {0},
};

const struct flag seed_flags[] = {
    {0, "seed", "N", "the same seed repeats a run (a fresh one)", FLAG_SEED, JOB(seed)},
    {0},
};

const struct flag bias_flags[] = {
    {0, "bias", "ID|TEXT=VALUE", "added to one token's logit; -inf bans; repeatable", FLAG_LIST,
     JOB(biases), 0, MAX_BIAS_FLAGS},
    {0},
};

const struct flag draft_flags[] = {
    {0, "draft", "lookup|MODEL", "guess from the text so far, or with a smaller model", FLAG_TEXT,
     JOB(draft)},
    {0, "draft-max", "N", "the most guesses for a branch in one step (15)", FLAG_INT,
     JOB(max_guesses), 0, BOUGH_MAX_GUESSES},
    {0, "draft-cost", "X", "one more token in a pass, as a share of it (0.2)", FLAG_FLOAT,
     JOB(token_cost), 0, 1},
    {0},
};

struct job job_default(void)
{
    struct job job = {.model = model_choice_default(),
                      .constraint = constraint_default(),
                      .max_guesses = -1,
                      .token_cost = -1,
                      .n_branches = 1,
                      .max_tokens = DEFAULT_MAX_TOKENS,
                      .pick = PICK_UNSET,
                      .search = search_choice_default(),
                      .verify = verify_choice_default()};
    bough_tree_options_init(&job.tree, sizeof job.tree);
    bough_sampling_init(&job.sampling, sizeof job.sampling);
    return job;
}

void job_release(struct job *job)
{
    chat_release(&job->chat);
    constraint_release(&job->constraint);
    list_flag_release(&job->biases);
    list_flag_release(&job->stops);
    list_flag_release(&job->pictures.paths);
    bough_free(job->map.tokens);
}

bool job_has_prompt(const struct job *job)
{
    return !job->load || job->prompt || job->file || job->input;
}

bool job_reads_stdin(const struct job *job)
{
    return job_has_prompt(job) && !job->prompt &&
           input_is_stdin(job->input ? job->input : job->file);
}

static int check_lines_flags(const struct job *job)
{
    if (!job->input) return job->output ? fail("--output needs --input") : EXIT_OK;
    if (job->prompt || job->file)
        return fail("both --input and %s were given; choose one", job->file ? "-f" : "a PROMPT");
    return job->save ? fail("--save writes the tree of one prompt, and --input has many") : EXIT_OK;
}

static int check_prompt_flags(const struct job *job)
{
    if (job->prompt && job->file)
        return fail("both -f %s and a PROMPT were given; choose one", job->file);
    if (job->raw) TRY(chat_check_raw(&job->chat, job->system));
    if (job->system && job->load)
        return fail("--system starts a conversation, and the one in %s has begun", job->load);
    if (job_has_prompt(job)) return EXIT_OK;
    if (job->pictures.paths.n_items)
        return fail("--image with --load needs a PROMPT to go with it");
    if (job->raw) notice("warning: --raw does nothing without a PROMPT");
    return EXIT_OK;
}

int job_settle(struct job *job)
{
    TRY(check_lines_flags(job));
    TRY(check_prompt_flags(job));
    if ((job->max_guesses >= 0 || job->token_cost >= 0) && !job->draft)
        return fail("--draft-%s needs --draft", job->max_guesses >= 0 ? "max" : "cost");

    TRY(search_settle(job));
    job->json |= job->input != NULL;
    job->sampling.has_seed = job->seed.given;
    job->sampling.seed = job->seed.value;

    int code = model_require(&job->model);
    if (code == EXIT_OK) code = pictures_vet(&job->pictures);
    if (code == EXIT_OK) code = chat_read(&job->chat);
    if (code == EXIT_OK) code = bias_vet(&job->biases);
    if (code == EXIT_OK) code = map_read(&job->map);
    if (code == EXIT_OK) code = constraint_read(&job->constraint, job_reads_stdin(job));
    return code == EXIT_OK ? constraint_vet(&job->constraint, &job->model) : code;
}
