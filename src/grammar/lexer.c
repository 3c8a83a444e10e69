/* Terms read code points, so the bytes of a character past ASCII pass through states of their own.
 * Where all characters that the bytes so far can become lead to one place, those states only count
 * the bytes that are left, and are shared. */
#include "grammar/lexer.h"

#include "base/util.h"
#include "grammar/derive.h"

enum { FIRST_TAIL = 0x80, LAST_TAIL = 0xBF, FIRST_LEAD = 0xC2, LAST_LEAD = 0xF4 };

bough_status lexer_init(struct lexer *lexer, const struct terms *terms)
{
    *lexer = (struct lexer){0};
    TRY(terms_copy(&lexer->terms, terms));
    APPEND(&lexer->terms.budget, lexer->states, NULL, 1);
    return lexer->terms.budget.status;
}

void lexer_free(struct lexer *lexer)
{
    terms_free(&lexer->terms);
    bough_free(lexer->states.at);
    bough_free(lexer->rows.at);
}

struct moves lexer_add_moves(struct lexer *lexer, uint32_t low, uint32_t high)
{
    struct moves moves = {(uint32_t)lexer->rows.n, (uint16_t)low, 0};
    if (low <= high && budget_spend(&lexer->terms.budget, (high - low) / 4) &&
        APPEND(&lexer->terms.budget, lexer->rows, NULL, high - low + 1))
        moves.span = (uint16_t)(high - low + 1);
    return moves;
}

static uint32_t add_state(struct lexer *lexer, struct lexeme state)
{
    struct budget *budget = &lexer->terms.budget;
    if (budget->status != BOUGH_OK || !PUSH(budget, lexer->states, state)) return DEAD;
    return (uint32_t)lexer->states.n - 1;
}

uint32_t lexer_state(struct lexer *lexer, term x)
{
    const struct term_node *node = &lexer->terms.nodes.at[x];
    if (node->lexeme != DEAD || x == NOTHING) return node->lexeme;
    bool has_ascii = !ascii_is_empty(node->first);
    uint32_t high = has_ascii ? ascii_highest(node->first) : 0;
    struct lexeme state = {.x = x};
    state.moves = lexer_add_moves(lexer, has_ascii ? ascii_lowest(node->first) : FIRST_LEAD,
                                  node->flags & TERM_FIRST_WIDE ? LAST_LEAD : high);
    state.leaving = term_leaving(&lexer->terms, x);
    uint32_t id = add_state(lexer, state);
    lexer->terms.nodes.at[x].lexeme = id;
    return id;
}

static term wide_derivative(struct lexer *lexer, uint32_t state)
{
    struct lexeme *lexeme = &lexer->states.at[state];
    if (!lexeme->knows_wide) {
        struct probe probe = probe_of(0x80);
        term next = term_derive(&lexer->terms, lexeme->x, &probe);
        lexeme->wide = probe.until >= MAX_CODE_POINT ? next : MIXED;
        lexeme->knows_wide = lexer->terms.budget.status == BOUGH_OK;
    }
    return lexeme->wide;
}

uint32_t lexer_step_wide(struct lexer *lexer, uint32_t state)
{
    term next = wide_derivative(lexer, state);
    return next == MIXED ? MIXED : lexer_state(lexer, next);
}

/* The state that any `n` continuation bytes lead from to `state`. */
static uint32_t before_tails(struct lexer *lexer, uint32_t state, unsigned n)
{
    for (; n > 0 && state != DEAD; n--) {
        if (lexer->states.at[state].before == DEAD) {
            struct moves moves = lexer_add_moves(lexer, FIRST_TAIL, LAST_TAIL);
            for (size_t i = 0; i < moves.span; i++) lexer->rows.at[moves.row + i] = state + 1;
            uint32_t before = add_state(lexer, (struct lexeme){.moves = moves});
            lexer->states.at[state].before = before;
        }
        state = lexer->states.at[state].before;
    }
    return state;
}

/* The state after one more byte of a character, which `inside` describes. */
static uint32_t step_inside(struct lexer *lexer, struct lexeme inside)
{
    static const uint32_t SHORTEST[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t last = inside.begun + (1U << 6 * inside.n_bytes_left) - 1;
    uint32_t low = MAX(inside.begun, SHORTEST[inside.n_bytes]), high = MIN(last, MAX_CODE_POINT);
    if (is_surrogate(high)) high = FIRST_SURROGATE - 1;
    if (low > high) return DEAD;

    term next = inside.wide;
    if (next == MIXED) {
        struct probe probe = probe_of(low);
        next = term_derive(&lexer->terms, inside.x, &probe);
        if (probe.until < high) next = MIXED;
    }
    if (next == NOTHING) return DEAD;
    if (next != MIXED && low == inside.begun && high == last)
        return before_tails(lexer, lexer_state(lexer, next), inside.n_bytes_left);
    if (next == MIXED && !term_can_start(&lexer->terms, inside.x, low, high)) return DEAD;
    inside.wide = next;
    inside.moves = lexer_add_moves(lexer, FIRST_TAIL, LAST_TAIL);
    return add_state(lexer, inside);
}

static uint32_t step_past_ascii(struct lexer *lexer, uint32_t state, uint8_t byte)
{
    const struct lexeme from = lexer->states.at[state];
    struct lexeme inside = {.x = from.x};
    if (from.n_bytes_left > 0) {
        inside.n_bytes = from.n_bytes;
        inside.n_bytes_left = from.n_bytes_left - 1;
        inside.begun = from.begun | (byte & 0x3FU) << 6 * inside.n_bytes_left;
        inside.wide = from.wide;
    } else {
        if (byte < FIRST_LEAD) return DEAD;
        inside.n_bytes = byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
        inside.n_bytes_left = inside.n_bytes - 1;
        inside.begun = (byte & 0x7FU >> inside.n_bytes) << 6 * inside.n_bytes_left;
        inside.wide = wide_derivative(lexer, state);
    }
    return step_inside(lexer, inside);
}

uint32_t lexer_find_step(struct lexer *lexer, uint32_t state, uint8_t byte)
{
    struct probe probe = probe_of(byte);
    uint32_t next =
        byte >= 0x80
            ? step_past_ascii(lexer, state, byte)
            : lexer_state(lexer, term_derive(&lexer->terms, lexer->states.at[state].x, &probe));
    if (lexer->terms.budget.status != BOUGH_OK) return DEAD;

    struct moves moves = lexer->states.at[state].moves;
    uint32_t *row = lexer->rows.at + moves.row;
    row[byte - moves.low] = next + 1;
    if (byte >= 0x80) return next;
    struct ascii alike = ascii_and(probe.alike, ascii_range(moves.low, moves.low + moves.span - 1));
    for (uint32_t word = 0; word < 2; word++)
        for (uint64_t bits = alike.bits[word]; bits; bits &= bits - 1)
            row[64 * word + (uint32_t)__builtin_ctzll(bits) - moves.low] = next + 1;
    return next;
}
