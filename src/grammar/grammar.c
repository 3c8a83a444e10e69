/* From a grammar's text to its program, and from that to automata. */
#include "base/sized.h"
#include "base/utf8.h"
#include "grammar/automaton.h"
#include "grammar/matcher.h"
#include "grammar/parts.h"
#include "grammar/regex.h"
#include "grammar/schema/schema.h"
#include "grammar/source.h"
#include "grammar/triggers.h"

#include <string.h>

/* An automaton is replaced when it has grown by this share of max_memory. */
enum { MEMORY_SHARE = 4 };

struct bough_grammar {
    struct program program;
    pthread_mutex_t lock; /* for the rest */
    struct automaton *automaton;
    size_t first_memory; /* what a new automaton takes */
};

static const bough_grammar_options DEFAULTS = {
    .size = sizeof DEFAULTS,
    .max_blanks = 20,
    .max_work = (uint64_t)1 << 27,
    .max_memory = (size_t)1 << 30,
};

void bough_grammar_options_init(bough_grammar_options *options, size_t size)
{
    sized_init(options, size, &DEFAULTS, sizeof DEFAULTS);
}

static bough_status read_options(bough_grammar_options *ours, const bough_grammar_options *theirs)
{
    *ours = DEFAULTS;
    TRY(sized_read(ours, sizeof *ours, theirs, "bough_grammar_options"));
    if (ours->max_blanks < 0)
        return FAIL(BOUGH_EINVAL, "max_blanks is %d, and must not be negative", ours->max_blanks);
    if (ours->n_trigger_patterns > 0 && !ours->trigger_patterns)
        return FAIL(BOUGH_EINVAL, "`trigger_patterns` is NULL");
    if (ours->n_trigger_tokens > 0 && !ours->trigger_tokens)
        return FAIL(BOUGH_EINVAL, "`trigger_tokens` is NULL");
    return BOUGH_OK;
}

static bough_status check_text(const char *text, size_t n_bytes)
{
    if (n_bytes > BOUGH_MAX_GRAMMAR_BYTES)
        return FAIL(BOUGH_ELIMIT, "the grammar has %zu bytes, and the most is %zu", n_bytes,
                    BOUGH_MAX_GRAMMAR_BYTES);
    size_t n_valid = utf8_valid_prefix(text, n_bytes);
    if (n_valid == n_bytes) return BOUGH_OK;
    struct position at =
        source_position(&(struct source){.text = text, .end = text + n_bytes}, text + n_valid);
    return FAIL(BOUGH_EGRAMMAR, "line %zu, column %zu: the byte 0x%02X is not UTF-8", at.line,
                at.column, (uint8_t)text[n_valid]);
}

static bough_status compile_rules(struct program *program, bough_grammar_kind kind,
                                  const char *text, size_t n_bytes,
                                  const bough_grammar_options *options)
{
    struct rules *rules = &program->rules;
    utf8_skip_mark(&text, &n_bytes);
    TRY(check_text(text, n_bytes));
    TRY(terms_init(&rules->terms, options->max_work, options->max_memory));
    switch (kind) {
    case BOUGH_GRAMMAR_GBNF:
        TRY(parts_compile(rules, program->vocab, text, n_bytes, options));
        break;
    case BOUGH_GRAMMAR_REGEX:
        TRY(regex_compile(&rules->terms, text, n_bytes, REGEX_WHOLE, &rules->start));
        break;
    case BOUGH_GRAMMAR_SCHEMA: TRY(schema_compile(rules, text, n_bytes, options)); break;
    default: return FAIL(BOUGH_EINVAL, "%d is no kind of grammar", kind);
    }
    TRY(rules->terms.budget.status);
    if (rules->start != NOTHING) return BOUGH_OK;
    return FAIL(BOUGH_EGRAMMAR, "%s",
                kind == BOUGH_GRAMMAR_SCHEMA  ? "no JSON value satisfies the schema"
                : kind == BOUGH_GRAMMAR_REGEX ? "no text matches the regular expression"
                                              : "no text matches `root`: it can never finish");
}

/* ---- Triggers ---------------------------------------------------------------------------- */

static bough_status add_pattern(struct program *program, const char *pattern, term *first)
{
    struct terms *terms = &program->rules.terms;
    if (!pattern) return FAIL(BOUGH_EINVAL, "it is NULL");
    size_t n_bytes = strlen(pattern);
    term later;
    TRY(check_text(pattern, n_bytes));
    TRY(regex_compile(terms, pattern, n_bytes, REGEX_TRIGGER_FIRST, first));
    TRY(regex_compile(terms, pattern, n_bytes, REGEX_TRIGGER_LATER, &later));
    if (*first == NOTHING) return FAIL(BOUGH_EGRAMMAR, "no text matches it");
    if (term_has(terms, *first, TERM_NULLABLE))
        return FAIL(BOUGH_EGRAMMAR, "it matches the empty text");
    program->first_trigger = term_alt(terms, *first, program->first_trigger);
    program->later_trigger = term_alt(terms, later, program->later_trigger);
    return terms->budget.status;
}

/* `patterns` gets the term of each. */
static bough_status compile_triggers(struct program *program, const bough_grammar_options *options,
                                     term *patterns)
{
    program->lazy = options->n_trigger_patterns > 0 || options->n_trigger_tokens > 0;
    program->after_trigger = options->after_trigger;
    for (size_t i = 0; i < options->n_trigger_patterns; i++) {
        bough_status status = add_pattern(program, options->trigger_patterns[i], &patterns[i]);
        if (status != BOUGH_OK) return FAIL(status, "trigger %zu: %s", i, bough_last_error());
    }
    size_t n_vocab = program->vocab ? program->vocab->n_tokens : 0;
    struct budget *budget = &program->rules.terms.budget;
    for (size_t i = 0; i < options->n_trigger_tokens; i++) {
        bough_token token = options->trigger_tokens[i];
        if (token < 0 || (size_t)token >= n_vocab)
            return FAIL(BOUGH_EINVAL, "trigger token %d is not in the vocabulary of %zu", token,
                        n_vocab);
        (void)PUSH(budget, program->trigger_tokens, (uint32_t)token);
    }
    return budget->status;
}

/* A trigger that the grammar cannot start with would be masked for ever, and the text left free. */
static bough_status check_triggers(struct automaton *automaton,
                                   const bough_grammar_options *options, const term *patterns)
{
    static const char CAUSE[] = "so it could never fire (see after_trigger)";
    if (options->after_trigger) return BOUGH_OK;
    struct budget *budget = parser_budget(&automaton->parser);
    automaton_enter(automaton);
    for (size_t i = 0; i < options->n_trigger_patterns; i++)
        if (!trigger_can_fire(&automaton->parser, patterns[i]))
            budget_fail(budget, BOUGH_EGRAMMAR, "the grammar cannot start with trigger %zu, %s", i,
                        CAUSE);
    for (size_t i = 0; i < options->n_trigger_tokens; i++)
        if (automaton_fire(automaton, options->trigger_tokens[i]) == DEAD)
            budget_fail(budget, BOUGH_EGRAMMAR, "the grammar cannot start with token %d, %s",
                        options->trigger_tokens[i], CAUSE);
    return automaton_leave(automaton);
}

/* ---- Grammars ---------------------------------------------------------------------------- */

static bough_status build(bough_grammar *grammar, bough_grammar_kind kind, const char *text,
                          size_t n_bytes, const bough_grammar_options *options)
{
    struct program *program = &grammar->program;
    TRY(compile_rules(program, kind, text, n_bytes, options));
    term *patterns = mem_alloc(options->n_trigger_patterns, sizeof *patterns);
    if (!patterns) return FAIL_NO_MEMORY();
    bough_status status = compile_triggers(program, options, patterns);
    if (status == BOUGH_OK) status = origin_create(kind, text, n_bytes, options, &program->origin);
    if (status == BOUGH_OK) status = automaton_create(program, &grammar->automaton);
    if (status == BOUGH_OK) {
        grammar->first_memory = parser_budget(&grammar->automaton->parser)->memory;
        status = check_triggers(grammar->automaton, options, patterns);
    }
    bough_free(patterns);
    return status;
}

bough_status bough_grammar_compile(bough_vocab *vocab, bough_grammar_kind kind, const char *text,
                                   size_t n_bytes, const bough_grammar_options *options,
                                   bough_grammar **grammar)
{
    REQUIRE(text);
    REQUIRE(grammar);
    bough_grammar_options ours;
    TRY(read_options(&ours, options));
    bough_grammar *made = mem_alloc(1, sizeof *made);
    if (!made || pthread_mutex_init(&made->lock, NULL) != 0) {
        bough_free(made);
        return FAIL_NO_MEMORY();
    }
    made->program.vocab = vocab_retain(vocab);
    bough_status status = build(made, kind, text, n_bytes, &ours);
    if (status == BOUGH_OK)
        *grammar = made;
    else
        bough_grammar_free(made);
    return status;
}

void bough_grammar_free(bough_grammar *grammar)
{
    if (!grammar) return;
    automaton_release(grammar->automaton);
    rules_free(&grammar->program.rules);
    bough_free(grammar->program.trigger_tokens.at);
    bough_vocab_free(grammar->program.vocab);
    origin_release(grammar->program.origin);
    pthread_mutex_destroy(&grammar->lock);
    bough_free(grammar);
}

const bough_vocab *grammar_vocab(const bough_grammar *grammar)
{
    return grammar->program.vocab;
}

/* With the grammar's lock held. */
static bough_status start_locked(bough_grammar *grammar, bough_matcher *matcher)
{
    struct automaton *automaton = grammar->automaton;
    automaton_enter(automaton);
    const struct budget budget = *parser_budget(&automaton->parser);
    const struct parse_state start = automaton->parser.states.at[automaton->start];
    automaton_leave(automaton);
    if (budget.memory > grammar->first_memory + budget.max_memory / MEMORY_SHARE) {
        TRY(automaton_create(&grammar->program, &grammar->automaton));
        automaton_release(automaton);
        automaton = grammar->automaton;
    }
    *matcher = (bough_matcher){automaton, automaton->start, start.complete, start.waiting};
    matcher_retain(matcher);
    return BOUGH_OK;
}

bough_status matcher_start(bough_grammar *grammar, bough_matcher *matcher)
{
    pthread_mutex_lock(&grammar->lock);
    bough_status status = start_locked(grammar, matcher);
    pthread_mutex_unlock(&grammar->lock);
    return status;
}
