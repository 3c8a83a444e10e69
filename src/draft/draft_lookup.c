/* Guessing that a run of tokens goes on as it last did, in the prompt, the branch or a relative.
 *
 * Whether a lookup would have been right is seen for each new token, guessed or not. So a branch
 * knows its odds without ever spending a row on finding them out. */
#include "base/util.h"
#include "draft/drafter.h"

#include <string.h>
#include <xxhash.h>

static const size_t ORDERS[N_ORDERS] = {LONGEST_ORDER, 4, 3, 2};
static const float FIRST_HIT_RATES[N_ORDERS] = {0.8F, 0.6F, 0.45F, 0.3F};

/* The weight of the newest token in a hit rate. */
#define LEARNING_RATE 0.15F

/* A slot holds the last run that hashed to it. What is lost that way costs only speed. */
struct continuation {
    uint32_t check;
    bough_token token;
};

bough_status lookup_init(bough_drafter *drafter, const bough_tree *tree)
{
    enum { SLOTS_PER_RUN = 8, MAX_SLOTS = 1 << 23 };
    drafter->table_size = MIN((size_t)tree->shape.n_cells * N_ORDERS * SLOTS_PER_RUN, MAX_SLOTS);
    drafter->table = mem_alloc(drafter->table_size, sizeof *drafter->table);
    return drafter->table ? BOUGH_OK : FAIL_NO_MEMORY();
}

void lookup_restart(struct follower *follower)
{
    for (size_t i = 0; i < LONGEST_ORDER; i++) follower->lookup.recent[i] = BOUGH_NO_TOKEN;
    follower->lookup.n_expected = 0;
}

void lookup_follow(const bough_tree *tree, struct follower *follower)
{
    const struct branch *root = follower->branch;
    while (root->parent != NO_SLOT) root = &tree->slots.branches[root->parent];
    /* Its handle, less what differs from tree to tree: the same calls make the same guesses. */
    follower->lookup.family = (uint64_t)(root->generation - tree->slots.first_generation) << 32 |
                              slots_id(&tree->slots, root);
    lookup_restart(follower);
    memcpy(follower->lookup.hit_rates, FIRST_HIT_RATES, sizeof FIRST_HIT_RATES);
}

static struct continuation *slot_of(const bough_drafter *drafter, uint64_t family,
                                    const bough_token *recent, size_t order, uint32_t *check)
{
    size_t n = ORDERS[order];
    uint64_t hash = XXH3_64bits_withSeed(recent + LONGEST_ORDER - n, n * sizeof *recent, family);
    *check = (uint32_t)hash | 1;
    return &drafter->table[(hash >> 32) * drafter->table_size >> 32];
}

/* The longest order that has a continuation, or N_ORDERS. */
static size_t look_up(const bough_drafter *drafter, uint64_t family, const bough_token *recent,
                      bough_token *token)
{
    for (size_t order = 0; order < N_ORDERS; order++) {
        uint32_t check;
        const struct continuation *slot = slot_of(drafter, family, recent, order, &check);
        *token = slot->token;
        if (slot->check == check) return order;
    }
    return N_ORDERS;
}

static void shift_in(bough_token *recent, bough_token token)
{
    memmove(recent, recent + 1, (LONGEST_ORDER - 1) * sizeof *recent);
    recent[LONGEST_ORDER - 1] = token;
}

/* Against what was proposed before the tokens were known. A lookup now would find them already, if
 * a relative said the same in the same step. */
static void score(struct follower *follower, size_t n_new, const struct entry *entries)
{
    for (size_t i = 0; i < n_new && i < follower->lookup.n_expected; i++) {
        bool hit = entries[i].token == follower->guesses[i];
        float *rate = &follower->lookup.hit_rates[follower->lookup.orders[i]];
        *rate += LEARNING_RATE * ((float)hit - *rate);
        if (!hit) break;
    }
    follower->lookup.n_expected = 0;
}

bough_status lookup_read(bough_drafter *drafter, const bough_tree *tree, struct follower *follower)
{
    const struct state *state = &follower->branch->state;
    TRY(drafter_read(drafter, tree, state, follower->n_seen));
    size_t n_new = state->n_tokens - follower->n_seen;
    score(follower, n_new, drafter->entries);
    bough_token *recent = follower->lookup.recent;
    for (size_t i = 0; i < n_new; i++) {
        for (size_t order = 0; order < N_ORDERS; order++) {
            uint32_t check;
            struct continuation *slot =
                slot_of(drafter, follower->lookup.family, recent, order, &check);
            *slot = (struct continuation){check, drafter->entries[i].token};
        }
        shift_in(recent, drafter->entries[i].token);
    }
    follower->n_seen = state->n_tokens;
    return BOUGH_OK;
}

void lookup_propose(const bough_drafter *drafter, struct follower *follower)
{
    bough_token recent[LONGEST_ORDER], token;
    memcpy(recent, follower->lookup.recent, sizeof recent);
    bough_matcher matcher = follower->branch->state.matcher;
    float odds = 1;
    size_t n = 0;
    for (; n < follower->n_guesses; n++) {
        size_t order = look_up(drafter, follower->lookup.family, recent, &token);
        if (order == N_ORDERS || token == BOUGH_NO_TOKEN) break; /* which is a row */
        if (has_grammar(&matcher) && bough_matcher_accept(&matcher, token) != BOUGH_OK) break;
        odds *= follower->lookup.hit_rates[order];
        follower->guesses[n] = token;
        follower->odds[n] = odds;
        follower->lookup.orders[n] = (uint8_t)order;
        shift_in(recent, token);
    }
    follower->n_guesses = follower->lookup.n_expected = n;
}
