#include "grammar/matcher.h"

#include "grammar/automaton.h"

#include <string.h>

void matcher_retain(const bough_matcher *matcher)
{
    if (matcher->automaton) atomic_fetch_add(&matcher->automaton->n_holders, 1);
}

void matcher_release(bough_matcher *matcher)
{
    automaton_release(matcher->automaton);
    *matcher = (bough_matcher){0};
}

const struct origin *matcher_origin(const bough_matcher *matcher)
{
    return matcher->automaton ? matcher->automaton->origin : NULL;
}

bool matcher_is_at_start(const bough_matcher *matcher)
{
    return matcher->state == matcher->automaton->start;
}

bough_status bough_matcher_create(bough_grammar *grammar, bough_matcher **matcher)
{
    REQUIRE(grammar);
    REQUIRE(matcher);
    bough_matcher start;
    TRY(matcher_start(grammar, &start));
    bough_status status = bough_matcher_fork(&start, matcher);
    matcher_release(&start);
    return status;
}

bough_status bough_matcher_fork(const bough_matcher *matcher, bough_matcher **copy)
{
    REQUIRE(matcher);
    REQUIRE(copy);
    bough_matcher *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    *made = *matcher;
    matcher_retain(made);
    *copy = made;
    return BOUGH_OK;
}

void bough_matcher_free(bough_matcher *matcher)
{
    if (matcher) matcher_release(matcher);
    bough_free(matcher);
}

bool bough_matcher_is_complete(const bough_matcher *matcher)
{
    return matcher && matcher->complete;
}

bool bough_matcher_is_waiting(const bough_matcher *matcher)
{
    return matcher && matcher->waiting;
}

/* ---- Tokens ------------------------------------------------------------------------------ */

static bough_status check_vocab(const bough_matcher *matcher)
{
    if (matcher->automaton->vocab) return BOUGH_OK;
    return FAIL(BOUGH_EINVAL, "the grammar was compiled without a vocabulary, so has no tokens");
}

static bough_status check_token(const bough_matcher *matcher, bough_token token)
{
    TRY(check_vocab(matcher));
    size_t n_tokens = matcher->automaton->vocab->n_tokens;
    if (token >= 0 && (size_t)token < n_tokens) return BOUGH_OK;
    return FAIL(BOUGH_EINVAL, "token %d is not in the vocabulary of %zu", token, n_tokens);
}

static bough_status fill_mask(const bough_matcher *matcher, uint32_t *mask, size_t n_words)
{
    if (!matcher) return FAIL(BOUGH_EINVAL, "`matcher` is NULL");
    TRY(check_vocab(matcher));
    struct automaton *automaton = matcher->automaton;
    if (n_words < automaton->vocab->n_words)
        return FAIL(BOUGH_EINVAL, "the mask has %zu words, and the vocabulary needs %zu", n_words,
                    automaton->vocab->n_words);
    automaton_enter(automaton);
    masks_fill(&automaton->masks, &automaton->parser, automaton->vocab, matcher->state, mask);
    for (size_t i = 0; matcher->waiting && i < automaton->trigger_tokens.n; i++)
        bit_set(mask, automaton->trigger_tokens.at[i]);
    return automaton_leave(automaton);
}

bough_status bough_matcher_get_mask(const bough_matcher *matcher, uint32_t *mask, size_t n_words)
{
    REQUIRE(mask);
    bough_status status = fill_mask(matcher, mask, n_words);
    size_t n_filled = status == BOUGH_OK ? matcher->automaton->vocab->n_words : 0;
    memset(mask + n_filled, 0, (n_words - n_filled) * sizeof *mask);
    return status;
}

bough_status bough_matcher_allows(const bough_matcher *matcher, bough_token token, bool *allowed)
{
    REQUIRE(matcher);
    REQUIRE(allowed);
    *allowed = false;
    TRY(check_token(matcher, token));
    automaton_enter(matcher->automaton);
    uint32_t next = automaton_step(matcher->automaton, matcher->state, token);
    TRY(automaton_leave(matcher->automaton));
    *allowed = next != DEAD;
    return BOUGH_OK;
}

/* Leaves the automaton, and moves to `state` unless that is DEAD or anything has failed. */
static bough_status matcher_move(bough_matcher *matcher, uint32_t state)
{
    const struct parse_state closed = *parser_closed(&matcher->automaton->parser, state);
    TRY(automaton_leave(matcher->automaton));
    if (state != DEAD)
        *matcher = (bough_matcher){matcher->automaton, state, closed.complete, closed.waiting};
    return BOUGH_OK;
}

bough_status bough_matcher_accept(bough_matcher *matcher, bough_token token)
{
    REQUIRE(matcher);
    TRY(check_token(matcher, token));
    automaton_enter(matcher->automaton);
    uint32_t next = automaton_step(matcher->automaton, matcher->state, token);
    TRY(matcher_move(matcher, next));
    if (next != DEAD) return BOUGH_OK;
    return FAIL(BOUGH_ENOTOKEN, "the grammar does not allow token %d here", token);
}

/* ---- Bytes ------------------------------------------------------------------------------- */

bough_status bough_matcher_accept_bytes(bough_matcher *matcher, const char *bytes, size_t n_bytes,
                                        size_t *n_allowed)
{
    REQUIRE(matcher);
    if (n_bytes > 0) REQUIRE(bytes);
    struct parser *parser = &matcher->automaton->parser;
    uint32_t state = matcher->state;
    size_t at = 0;
    automaton_enter(matcher->automaton);
    for (; at < n_bytes; at++) {
        parser_budget(parser)->work = 0; /* each byte counts as a token, so any length can pass */
        state = parser_step(parser, state, (uint8_t)bytes[at]);
        if (state == DEAD) break;
    }
    if (n_allowed) *n_allowed = at;
    TRY(matcher_move(matcher, state));
    if (state != DEAD) return BOUGH_OK;
    return FAIL(BOUGH_ENOTOKEN, "the grammar does not allow the byte 0x%02X at offset %zu",
                (uint8_t)bytes[at], at);
}

/* The state after the one byte that may come next; DEAD if there is a choice. */
static uint32_t forced_step(struct parser *parser, uint32_t state, char *forced)
{
    const struct parse_state from = *parser_closed(parser, state);
    if (from.complete || from.reads_tokens) return DEAD;
    uint32_t only = DEAD;
    for (unsigned byte = from.moves.low; byte < from.moves.low + from.moves.span; byte++) {
        uint32_t next = parser_step(parser, state, (uint8_t)byte);
        if (next == DEAD) continue;
        if (only != DEAD) return DEAD;
        only = next;
        *forced = (char)byte;
    }
    return only;
}

bough_status bough_matcher_get_forced_bytes(const bough_matcher *matcher, char *bytes,
                                            size_t capacity, size_t *n_bytes)
{
    REQUIRE(matcher);
    REQUIRE(n_bytes);
    if (capacity > 0) REQUIRE(bytes);
    struct parser *parser = &matcher->automaton->parser;
    uint32_t state = matcher->state;
    size_t n = 0;
    automaton_enter(matcher->automaton);
    for (char byte = 0; n < capacity && (state = forced_step(parser, state, &byte)) != DEAD;)
        bytes[n++] = byte;
    TRY(automaton_leave(matcher->automaton));
    *n_bytes = n;
    return BOUGH_OK;
}
