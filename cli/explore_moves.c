/* The commands that change the tree or the place in it, but for `generate` and the files. */
#include "explore.h"
#include "program.h"
#include "tokens.h"
#include "turn.h"

#include <jansson.h>
#include <string.h>

enum { MAX_FORKS = 256 };

/* ---- Typing ------------------------------------------------------------------------------ */

/* Text goes into a branch of its own, which becomes the current one. `n_dropped` of the tokens
 * before it are left out there. */
static int add_tokens(struct session *session, const bough_token *tokens, size_t n_tokens,
                      size_t n_dropped)
{
    if (n_tokens == 0) return fail("that text gives no tokens");
    bough_tree *tree = session->tree;
    bough_branch before = session->current, branch = before;
    TRY(decode_code(bough_tree_flush(tree, &before, 1)));
    bool is_empty = session_is_empty(session, before);
    if (!is_empty || n_dropped > 0) TRY(session_add(session, before, &branch));
    TRY_EXIT(bough_branch_rewind(tree, branch, session_info(session, branch).n_tokens - n_dropped));
    TRY(decode_code(bough_branch_prefill(tree, branch, tokens, n_tokens, 0)));
    session->current = branch;
    return EXIT_OK;
}

static int add_text(struct session *session, const char *text, size_t n_bytes)
{
    bool is_first = session_info(session, session->current).n_tokens == 0;
    bough_token *tokens;
    size_t n_tokens;
    TRY_EXIT(bough_tokenize(session->model, text, n_bytes,
                            is_first ? BOUGH_TOKENIZE_BOS : BOUGH_TOKENIZE_CONTINUE, &tokens,
                            &n_tokens));
    int code = add_tokens(session, tokens, n_tokens, 0);
    bough_free(tokens);
    return code;
}

/* The template closes the last reply in its own way, whichever end token the model chose. */
static int add_turn(struct session *session, const bough_segment *run)
{
    bough_token last = last_token(session->tree, session->current);
    bool has_end = bough_token_is_end(session->model, last);
    bool has_same_end = has_end && run->n > 1 && run->tokens[0] == last;
    TRY(add_tokens(session, run->tokens + has_same_end, run->n - has_same_end,
                   has_end && !has_same_end));
    /* A loaded branch may have had one, for its last reply. */
    return exit_code(bough_branch_set_grammar(session->tree, session->current, NULL));
}

static int add_message(struct session *session, const char *text, size_t n_bytes)
{
    bool continues = session_info(session, session->current).n_tokens > 0;
    const struct input input = {"'say'", (char *)text, n_bytes};
    const struct turn turn = {&input, .system = continues ? NULL : session->system,
                              .continues = continues};
    bough_segment *run;
    TRY(turn_prepare(&session->chat, session->model, "'type' needs no template",
                     &session->chat_template));
    TRY(turn_lay_out(&session->chat, session->chat_template, &turn, &run, &(size_t){0}));
    int code = add_turn(session, run);
    bough_free(run);
    return code;
}

/* A text that is all one JSON string stands for its value. Any other stands for itself. */
static int with_text(struct session *session, const char *text,
                     int (*add)(struct session *, const char *, size_t))
{
    size_t n_bytes = strlen(text);
    json_t *string = *text == '"' ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    if (string) {
        text = json_string_value(string);
        n_bytes = json_string_length(string);
    }
    int code = n_bytes ? add(session, text, n_bytes) : fail("the text is empty");
    json_decref(string);
    return code;
}

int explore_say(struct session *session, char *text)
{
    return with_text(session, text, add_message);
}

int explore_type(struct session *session, char *text)
{
    return with_text(session, text, add_text);
}

/* ---- Branching --------------------------------------------------------------------------- */

/* An empty branch is only a place, so what would go below it goes in its stead. */
static bough_branch fork_point(const struct session *session)
{
    bough_branch parent = session_info(session, session->current).parent;
    return parent && session_is_empty(session, session->current) ? parent : session->current;
}

static void move_to(struct session *session, bough_branch point, bough_branch branch)
{
    if (point != session->current) session_remove(session, session->current);
    session->current = branch;
}

int explore_fork(struct session *session, char *argument)
{
    size_t n = 1;
    TRY(read_count(argument, "fork takes a number of branches", MAX_FORKS, &n));
    TRY(session_check_begun(session));
    TRY(session_check_room(session, n));
    bough_branch point = n > 1 ? fork_point(session) : session->current, child = 0;
    TRY(decode_code(bough_tree_flush(session->tree, &point, 1))); /* once, and not in each child */
    for (size_t i = 0; i < n; i++) TRY(session_add(session, point, &child));
    move_to(session, point, n == 1 ? child : point);
    return EXIT_OK;
}

int explore_list_choices(struct session *session, bough_choice *choices, size_t *n)
{
    TRY(session_check_begun(session));
    bough_tree *tree = session->tree;
    TRY(decode_code(bough_tree_flush(tree, &session->current, 1)));
    if (!session_info(session, session->current).has_logits)
        TRY(decode_code(bough_branch_replay(tree, session->current)));
    TRY(decode_code(bough_branch_get_top_tokens(tree, session->current, 0, choices, *n, n, NULL)));
    return *n > 0 ? EXIT_OK : fail("no token can come next");
}

static int read_ranks(char *arguments, size_t *ranks, size_t *n_ranks)
{
    char *rest;
    for (char *word = strtok_r(arguments, " \t,", &rest); word;
         word = strtok_r(NULL, " \t,", &rest)) {
        if (*n_ranks == MAX_CHOICES) return fail("pick takes at most %d tokens", MAX_CHOICES);
        TRY(read_count(word, "pick takes places in the list that 'next' shows,", MAX_CHOICES,
                       &ranks[(*n_ranks)++]));
    }
    if (*n_ranks == 0) ranks[(*n_ranks)++] = 1;
    return EXIT_OK;
}

int explore_pick(struct session *session, char *arguments)
{
    size_t ranks[MAX_CHOICES], n_ranks = 0, n_choices = MAX_CHOICES;
    bough_choice choices[MAX_CHOICES];
    TRY(read_ranks(arguments, ranks, &n_ranks));
    TRY(explore_list_choices(session, choices, &n_choices));
    for (size_t i = 0; i < n_ranks; i++)
        if (ranks[i] > n_choices)
            return fail("only %zu token%s can come next", n_choices, plural(n_choices));

    bough_branch point = n_ranks > 1 ? fork_point(session) : session->current, branch = point;
    TRY(decode_code(bough_tree_flush(session->tree, &point, 1)));
    for (size_t i = 0; i < n_ranks; i++) {
        TRY(n_ranks > 1 ? session_add(session, point, &branch)
                        : session_open_reply(session, &branch));
        TRY(decode_code(bough_branch_accept(session->tree, branch, choices[ranks[i] - 1].token)));
    }
    move_to(session, point, n_ranks == 1 ? branch : point);
    return EXIT_OK;
}

/* ---- Going back -------------------------------------------------------------------------- */

/* The highest of a branch and its ancestors that has its first `n_tokens`. */
static int find_owner(const struct session *session, size_t n_tokens, bough_branch *owner)
{
    for (bough_branch parent; (parent = session_info(session, *owner).parent); *owner = parent) {
        size_t n_inherited;
        TRY(session_count_inherited(session, *owner, &n_inherited));
        if (n_inherited < n_tokens) break;
    }
    return EXIT_OK;
}

/* Sees to it that some child has all of the branch's tokens. */
static int keep_below(struct session *session, bough_branch branch)
{
    size_t n_tokens = session_info(session, branch).n_tokens, n_inherited;
    for (size_t i = 0; i < session->n_branches; i++) {
        bough_branch other = session->branches[i].branch;
        if (session_info(session, other).parent != branch) continue;
        if (other == session->current && session_is_empty(session, other)) continue;
        TRY(session_count_inherited(session, other, &n_inherited));
        if (n_inherited == n_tokens) return EXIT_OK;
    }
    return session_add(session, branch, &(bough_branch){0});
}

/* The branch that holds that place is cut there. What it loses lives on in its children, and a new
 * child is the current branch. */
int explore_rewind(struct session *session, char *argument)
{
    TRY(session_check_begun(session));
    bough_branch old = session->current, owner = old, child;
    size_t n_tokens = session_info(session, old).n_tokens, n_back = 1;
    TRY(read_count(argument, "here, rewind takes a number of tokens", n_tokens, &n_back));
    n_tokens -= n_back;
    TRY(find_owner(session, n_tokens, &owner));
    bool leaves_nothing = session_is_empty(session, old);
    if (session_info(session, owner).n_tokens > n_tokens) TRY(keep_below(session, owner));
    TRY(session_add(session, owner, &child));
    TRY_EXIT(bough_branch_rewind(session->tree, child, n_tokens));
    TRY_EXIT(bough_branch_rewind(session->tree, owner, n_tokens));
    if (leaves_nothing) session_remove(session, old);
    session->current = child;
    return EXIT_OK;
}

int explore_switch(struct session *session, char *argument)
{
    bough_branch branch;
    TRY(session_find(session, argument, &branch));
    session->current = branch;
    return EXIT_OK;
}

int explore_new(struct session *session, char *nothing)
{
    (void)nothing;
    return session_add(session, 0, &session->current);
}

int explore_prune(struct session *session, char *argument)
{
    bough_branch branch;
    TRY(session_find(session, argument, &branch));
    session_remove(session, branch);
    if (session->n_branches == 0) return session_add(session, 0, &session->current);
    if (!session->current) session->current = session->branches[0].branch;
    return EXIT_OK;
}
