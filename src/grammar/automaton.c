#include "grammar/automaton.h"

#include "grammar/triggers.h"

static bough_status set_up(struct automaton *automaton, const struct program *program)
{
    struct parser *parser = &automaton->parser;
    TRY(parser_init(parser, &program->rules));
    APPEND(parser_budget(parser), automaton->trigger_tokens, program->trigger_tokens.at,
           program->trigger_tokens.n);
    automaton->start = program->lazy
                           ? triggers_begin(parser, program->first_trigger, program->later_trigger,
                                            program->after_trigger)
                           : parser->start;
    parser_closed(parser, automaton->start);
    return parser_budget(parser)->status;
}

bough_status automaton_create(const struct program *program, struct automaton **automaton)
{
    struct automaton *made = mem_alloc(1, sizeof *made);
    if (!made || pthread_mutex_init(&made->lock, NULL) != 0) {
        bough_free(made);
        return FAIL_NO_MEMORY();
    }
    atomic_init(&made->n_holders, 1);
    made->vocab = vocab_retain(program->vocab);
    made->origin = origin_retain(program->origin);
    bough_status status = set_up(made, program);
    if (status == BOUGH_OK)
        *automaton = made;
    else
        automaton_release(made);
    return status;
}

void automaton_release(struct automaton *automaton)
{
    if (!automaton || atomic_fetch_sub(&automaton->n_holders, 1) > 1) return;
    masks_free(&automaton->masks);
    parser_free(&automaton->parser);
    bough_free(automaton->trigger_tokens.at);
    bough_vocab_free(automaton->vocab);
    origin_release(automaton->origin);
    pthread_mutex_destroy(&automaton->lock);
    bough_free(automaton);
}

void automaton_enter(struct automaton *automaton)
{
    pthread_mutex_lock(&automaton->lock);
    struct budget *budget = parser_budget(&automaton->parser);
    budget->status = BOUGH_OK;
    budget->work = 0;
}

bough_status automaton_leave(struct automaton *automaton)
{
    bough_status status = parser_budget(&automaton->parser)->status;
    pthread_mutex_unlock(&automaton->lock);
    return status;
}

/* The grammar may have the token by name or by its spelling, even if it is a control token. */
uint32_t automaton_fire(struct automaton *automaton, bough_token token)
{
    struct parser *parser = &automaton->parser;
    if (parser->after_trigger) return parser->start;
    size_t n_bytes;
    const char *bytes = vocab_bytes(automaton->vocab, token, &n_bytes);
    uint32_t spelled = parser_read(parser, parser->start, bytes, n_bytes);
    return parser_union(parser, spelled, parser_read_token(parser, parser->start, token));
}

uint32_t automaton_step(struct automaton *automaton, uint32_t state, bough_token token)
{
    struct parser *parser = &automaton->parser;
    const struct parse_state from = *parser_closed(parser, state);
    for (size_t i = 0; from.waiting && i < automaton->trigger_tokens.n; i++)
        if (automaton->trigger_tokens.at[i] == (uint32_t)token)
            return automaton_fire(automaton, token);

    uint32_t next = from.waiting ? state : DEAD;
    if (vocab_is_text(automaton->vocab, token)) {
        size_t n_bytes;
        const char *bytes = vocab_bytes(automaton->vocab, token, &n_bytes);
        next = parser_read(parser, state, bytes, n_bytes);
    } else if (from.complete && (automaton->vocab->flags[token] & BOUGH_TOKEN_END)) {
        next = parser->finished;
    }
    return parser_union(parser, next, parser_read_token(parser, state, token));
}
