#include "explore.h"
#include "program.h"

#include <stdlib.h>
#include <string.h>

/* ---- Reading ----------------------------------------------------------------------------- */

bough_branch_info session_info(const struct session *session, bough_branch branch)
{
    bough_branch_info info = {0};
    bough_branch_get_info(session->tree, branch, &info, sizeof info);
    return info;
}

size_t session_number(const struct session *session, bough_branch branch)
{
    size_t i = 0;
    while (i + 1 < session->n_branches && session->branches[i].branch != branch) i++;
    return session->branches[i].number;
}

bough_metrics session_own_metrics(const struct session *session, bough_branch branch)
{
    bough_metrics own = {0}, before = {0};
    bough_branch parent = session_info(session, branch).parent;
    bough_branch_get_metrics(session->tree, branch, &own, sizeof own);
    if (parent) bough_branch_get_metrics(session->tree, parent, &before, sizeof before);
    own.n_scored -= before.n_scored < own.n_scored ? before.n_scored : own.n_scored;
    own.logprob -= before.logprob;
    return own;
}

int session_count_inherited(const struct session *session, bough_branch branch, size_t *n_tokens)
{
    *n_tokens = 0;
    bough_branch parent = session_info(session, branch).parent;
    if (!parent) return EXIT_OK;
    const bough_token *tokens;
    size_t n_theirs, n_ours = 0;
    TRY_EXIT(bough_branch_get_tokens(session->tree, parent, 0, &tokens, &n_theirs));
    bough_token *theirs = malloc((n_theirs + 1) * sizeof *theirs);
    if (!theirs) return fail("out of memory");
    memcpy(theirs, tokens, n_theirs * sizeof *theirs);
    int code = exit_code(bough_branch_get_tokens(session->tree, branch, 0, &tokens, &n_ours));
    while (*n_tokens < n_theirs && *n_tokens < n_ours && tokens[*n_tokens] == theirs[*n_tokens])
        ++*n_tokens;
    free(theirs);
    return code;
}

bool session_is_empty(const struct session *session, bough_branch branch)
{
    const bough_branch_info info = session_info(session, branch);
    size_t n_parents = info.parent ? session_info(session, info.parent).n_tokens : 0, n_inherited;
    return info.n_children == 0 && info.n_tokens == n_parents &&
           session_count_inherited(session, branch, &n_inherited) == EXIT_OK &&
           n_inherited == n_parents;
}

/* Those that are still to be visited wait at the far end of the same array. */
int session_walk(const struct session *session, bough_branch top, struct visit *visits, size_t *n)
{
    struct visit *end = visits + session->n_branches, *waiting = end;
    for (size_t i = session->n_branches; i-- > 0;) {
        bough_branch branch = session->branches[i].branch;
        if (top ? branch == top : !session_info(session, branch).parent)
            *--waiting = (struct visit){branch, 0, true};
    }
    for (*n = 0; waiting < end; ++*n) {
        const struct visit visit = *waiting++;
        const bough_branch *children;
        size_t n_children;
        TRY_EXIT(bough_branch_get_children(session->tree, visit.branch, &children, &n_children));
        for (size_t i = n_children; i-- > 0;)
            *--waiting = (struct visit){children[i], visit.level + 1, i + 1 == n_children};
        visits[*n] = visit;
    }
    return EXIT_OK;
}

/* ---- Words ------------------------------------------------------------------------------- */

/* One that is too large becomes the largest there is. */
static bool read_number(const char *word, size_t *number)
{
    *number = strtoul(word, NULL, 10);
    return word[strspn(word, "0123456789")] == '\0';
}

int read_count(const char *word, const char *what, size_t most, size_t *count)
{
    if (!*word || (read_number(word, count) && *count >= 1 && *count <= most)) return EXIT_OK;
    return fail("%s from 1 to %zu, not '%.40s'", what, most, word);
}

int session_find(const struct session *session, const char *word, bough_branch *branch)
{
    size_t number;
    *branch = session->current;
    if (!*word) return EXIT_OK;
    if (!read_number(word, &number)) return fail("'%.40s' is not a branch's number", word);
    for (size_t i = 0; i < session->n_branches; i++) {
        *branch = session->branches[i].branch;
        if (session->branches[i].number == number) return EXIT_OK;
    }
    return fail("there is no branch %.40s; 'tree' shows them all", word);
}

int decode_code(bough_status status)
{
    if (status == BOUGH_EFULL)
        return fail("%s; 'save', and start again with a larger -c", bough_last_error());
    return exit_code(status);
}

/* ---- Changing ---------------------------------------------------------------------------- */

int session_check_begun(const struct session *session)
{
    if (session_info(session, session->current).n_tokens > 0) return EXIT_OK;
    return fail("there is no text yet; start with 'say TEXT' or 'type TEXT'");
}

int session_check_room(const struct session *session, size_t n_more)
{
    if (n_more <= MAX_SESSION_BRANCHES - session->n_branches) return EXIT_OK;
    return fail("that would make %zu branches, and a session holds %d",
                session->n_branches + n_more, MAX_SESSION_BRANCHES);
}

void session_adopt(struct session *session, bough_branch branch)
{
    session->branches[session->n_branches++] = (struct numbered){session->next_number++, branch};
}

int session_add(struct session *session, bough_branch parent, bough_branch *branch)
{
    TRY(session_check_room(session, 1));
    bough_root_options options;
    bough_root_options_init(&options, sizeof options);
    options.sampling = &session->sampling;
    TRY_EXIT(parent ? bough_branch_fork(session->tree, parent, 0, branch)
                    : bough_branch_create(session->tree, &options, branch));
    uint64_t seed = bough_seed_derive(session->seed.value, session->next_number);
    session_adopt(session, *branch);
    return exit_code(bough_branch_reseed(session->tree, *branch, seed));
}

int session_open_reply(struct session *session, bough_branch *branch)
{
    bool goes_on =
        session_is_empty(session, *branch) || (session_info(session, *branch).n_children == 0 &&
                                               session_own_metrics(session, *branch).n_scored > 0);
    return goes_on ? EXIT_OK : session_add(session, *branch, branch);
}

static bool is_live(const struct session *session, bough_branch branch)
{
    return bough_branch_get_info(session->tree, branch, &(bough_branch_info){0},
                                 sizeof(bough_branch_info)) == BOUGH_OK;
}

void session_remove(struct session *session, bough_branch branch)
{
    bough_branch parent = session_info(session, branch).parent;
    bough_branch_prune_subtree(session->tree, branch);
    size_t n_left = 0;
    for (size_t i = 0; i < session->n_branches; i++)
        if (is_live(session, session->branches[i].branch))
            session->branches[n_left++] = session->branches[i];
    session->n_branches = n_left;
    if (!is_live(session, session->current)) session->current = parent;
}
