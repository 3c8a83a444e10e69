/* A session of `bough explore`. explore_session.c keeps its branches, and the other files have its
 * commands. Whatever returns an int returns an exit code, and has reported its failure.
 *
 * A branch with children gets no more tokens, so a line of the drawing is what all below it go on
 * from. What is typed and what the model writes are kept in different branches. */
#ifndef BOUGH_CLI_EXPLORE_H
#define BOUGH_CLI_EXPLORE_H

#include "chat_flags.h"
#include "model.h"

enum { MAX_SESSION_BRANCHES = 4096 };

struct numbered {
    size_t number; /* what the user calls it; never reused */
    bough_branch branch;
};

struct session {
    struct model_choice choice;
    bough_tree_options options;
    bough_sampling sampling;
    struct seed_flag seed;
    struct chat_choice chat;
    const char *system;
    int32_t max_tokens;
    bool quiet;
    struct given_flags given;

    bough_model *model;
    bough_template *chat_template; /* compiled at the first `say` */
    bough_tree *tree;
    bough_branch current;
    struct numbered branches[MAX_SESSION_BRANCHES]; /* oldest first */
    size_t n_branches, next_number;
    bool keeps_new; /* the running command has made something that a failure must not undo */
};

/* A branch in depth-first order. */
struct visit {
    bough_branch branch;
    size_t level;
    bool is_youngest;
};

/* ---- Branches ---------------------------------------------------------------------------- */

/* These are for branches of the session, so they cannot fail. */
bough_branch_info session_info(const struct session *session, bough_branch branch);
size_t session_number(const struct session *session, bough_branch branch);

/* Over the tokens that the model chose in this branch and not in its parent. */
bough_metrics session_own_metrics(const struct session *session, bough_branch branch);

/* Whether it has no children, and no tokens that its parent lacks. */
bool session_is_empty(const struct session *session, bough_branch branch);

/* How many of its first tokens its parent has too. */
int session_count_inherited(const struct session *session, bough_branch branch, size_t *n_tokens);

/* Lists `top` and all below it, or with 0 every branch. `visits` has room for all. */
int session_walk(const struct session *session, bough_branch top, struct visit *visits, size_t *n);

/* The branch that a word names, or the current one if it is empty. */
int session_find(const struct session *session, const char *word, bough_branch *branch);

/* Refuses a current branch that has no tokens. */
int session_check_begun(const struct session *session);

int session_check_room(const struct session *session, size_t n_more);

/* Numbers a branch, for which there is room. */
void session_adopt(struct session *session, bough_branch branch);

/* A child with a seed of its own, or a root if `parent` is 0. */
int session_add(struct session *session, bough_branch parent, bough_branch *branch);

/* Gives the branch in which the model may go on from this one: itself, or a new child. */
int session_open_reply(struct session *session, bough_branch *branch);

/* Prunes it with all below it. If the current one goes, that becomes its parent, which may be 0. */
void session_remove(struct session *session, bough_branch branch);

/* Reads a whole number from 1 to `most`. An empty word leaves `count` as it is. */
int read_count(const char *word, const char *what, size_t most, size_t *count);

/* The exit code for a call that decodes, with advice if the cache is full. */
int decode_code(bough_status status);

/* ---- Commands ---------------------------------------------------------------------------- */

/* Each gets the rest of its line. After a failure the caller removes the branches that it added,
 * unless it has set `keeps_new`. */
int explore_say(struct session *session, char *text);
int explore_type(struct session *session, char *text);
int explore_generate(struct session *session, char *argument);
int explore_next(struct session *session, char *argument);
int explore_pick(struct session *session, char *arguments);
int explore_fork(struct session *session, char *argument);
int explore_rewind(struct session *session, char *argument);
int explore_switch(struct session *session, char *argument);
int explore_prune(struct session *session, char *argument);
int explore_new(struct session *session, char *nothing);
int explore_show(struct session *session, char *argument);
int explore_save(struct session *session, char *word);
int explore_load(struct session *session, char *word);

/* Unless `whole`, only the branches around the current one that fit the terminal. */
int explore_draw(const struct session *session, bool whole);

enum { MAX_CHOICES = 100 };

/* The likeliest tokens after the current branch. There may be fewer than `*n`, but not none. */
int explore_list_choices(struct session *session, bough_choice *choices, size_t *n);

/* Adds the snapshot's branches, and goes to where the session that saved them was. */
int explore_add_snapshot(struct session *session, const bough_snapshot *snapshot);

#endif
