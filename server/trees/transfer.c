/* Snapshots, down and up.
 *
 * The library saves all but where the prompt ends, why branches finished, and their stop strings
 * and formats as text. Those go in the snapshot's note, as JSON. A file without such a note, as the
 * commands write them, has its prompt end at the root's first generated token. */
#include "compute.h"
#include "generation.h"
#include "trees/describe.h"
#include "trees/routes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RULES = 64 }; /* different stop lists and formats in a note, each of which is compiled */

/* ---- Down ---- */

struct rules {
    const struct given *givens[MAX_RULES];
    json_t *list; /* of the fields that would give each again */
};

static json_t *describe_rule(const struct given *given)
{
    const struct text *source = &given->settings.format.source;
    json_t *rule = json_pack("{s:o*}", "stop", json_copy(given->stop));
    if (source->bytes)
        object_set(&rule, format_key(given), json_stringn(source->bytes, source->n_bytes));
    return rule;
}

/* Its index in the list; -1 for none, and if the list is full. */
static int add_rule(struct rules *rules, const struct given *given)
{
    size_t n = json_array_size(rules->list), index = 0;
    while (index < n && rules->givens[index] != given) index++;
    if (!given || index == MAX_RULES) return -1;
    rules->givens[index] = given;
    if (index == n) list_add(&rules->list, describe_rule(given));
    return (int)index;
}

/* "finish" has a digit for each branch. "ruled" has [index, stop, format, format_at] for each whose
 * rules are not its parent's. */
static json_t *describe_note(const struct node *top)
{
    struct rules rules = {.list = json_array()};
    json_t *ruled = json_array();
    struct text finish = {0};
    for (const struct node *node = top; node; node = node_next(node, top)) {
        const struct profile *profile = &node->profile;
        const struct node *above = node == top ? &(struct node){0} : node->parent;
        if (profile->stop != above->profile.stop || profile->format != above->profile.format ||
            node->format_at != above->format_at)
            list_add(&ruled,
                     json_pack("[o, i, i, o]", describe_count(finish.n_bytes),
                               add_rule(&rules, profile->stop), add_rule(&rules, profile->format),
                               describe_count(node->format_at)));
        text_print(&finish, "%d", node->finish);
    }
    json_t *note = json_pack(
        "{s:o, s:s, s:o, s:o}", "prompt_tokens", describe_count(top->tree->n_prompt), "finish",
        finish.failed ? NULL : finish.bytes, "rules", rules.list, "ruled", ruled);
    text_release(&finish);
    return note;
}

/* What does not fit is left out. The branches go on under their formats even so. */
static void write_note(const struct node *top, struct text *text)
{
    static const char *const dispensable[] = {"", "rules", "ruled", "finish"};
    json_t *note = describe_note(top);
    for (size_t i = 0; i < LENGTH_OF(dispensable); i++) {
        json_object_del(note, dispensable[i]);
        text->n_bytes = 0;
        text_add_json(text, json_incref(note));
        if (text->n_bytes <= BOUGH_MAX_NOTE_BYTES) break;
    }
    json_decref(note);
}

struct file {
    void *bytes;
    size_t n_bytes;
};

static void save(struct call *call, void *user)
{
    struct file *file = user;
    struct node *top = forest_find(call, call->capture);
    if (!top || !subtree_is_free(call, top)) return;
    struct text note = {0};
    write_note(top, &note);
    bough_save_options options;
    bough_save_options_init(&options, sizeof options);
    options.top = top->branch;
    options.note = note.bytes;
    options.n_note_bytes = note.n_bytes;
    if (!note.failed || call_out_of_memory(call))
        call_check(call, NULL,
                   bough_tree_save_memory(node_tree(top), &options, &file->bytes, &file->n_bytes),
                   NULL);
    text_release(&note);
}

void route_download(struct call *call)
{
    struct file file = {0};
    struct text text = {0};
    if (compute(call, save, &file)) text_add(&text, file.bytes, file.n_bytes);
    bough_free(file.bytes);
    if (call_is_well(call)) call_send_text(call, 200, "application/octet-stream", &text);
}

/* ---- Up ---- */

struct upload {
    bough_snapshot *snapshot;
    bough_snapshot_info info;
    size_t n_roots;
    json_t *note; /* NULL unless it is ours */
    struct given *rules[MAX_RULES];

    bough_branch *branches; /* these two by the snapshot's index */
    struct node **nodes;
    size_t next_ruled;
    json_t *ids;
};

static bough_snapshot_branch branch_at(const struct upload *upload, size_t index)
{
    bough_snapshot_branch branch = {0};
    bough_snapshot_get_branch(upload->snapshot, index, &branch, sizeof branch);
    return branch;
}

static void read_rules(struct call *call, struct upload *upload)
{
    json_t *rules = json_object_get(upload->note, "rules");
    for (size_t i = 0; i < MIN(json_array_size(rules), MAX_RULES) && call_is_well(call); i++) {
        upload->rules[i] = given_create(call);
        if (!upload->rules[i]) return;
        given_read(upload->rules[i], &(struct field){call, .value = json_array_get(rules, i)});
        if (call_is_well(call)) format_compile(call, &upload->rules[i]->settings);
    }
}

/* All that needs no turn on the scheduler's thread. */
static bool open_upload(struct call *call, struct upload *upload)
{
    const struct text *file = &call->received;
    bough_snapshot_info *info = &upload->info;
    if (file->n_bytes == 0)
        return call_refuse(call, NULL, "the body is empty; it takes a snapshot");
    bough_status status = bough_snapshot_open_memory(file->bytes, file->n_bytes, &upload->snapshot);
    if (!call_check(call, NULL, status, NULL)) return false;
    bough_snapshot_get_info(upload->snapshot, info, sizeof *info);
    if (info->n_branches == 0) return call_refuse(call, NULL, "the snapshot has no branch");
    if (!forest_allows(call, info->n_branches, info->n_tokens)) return false;
    if (info->max_branch_tokens > call->server->forest->n_context)
        return call_check(call, NULL, BOUGH_ECONTEXT,
                          "the snapshot has a branch that is longer than the context");
    for (size_t i = 0; i < info->n_branches; i++) {
        upload->n_roots += branch_at(upload, i).depth == 0;
        if (branch_at(upload, i).n_tokens == 0)
            return call_refuse(call, NULL, "the snapshot has a branch without a token");
    }
    upload->note = json_loadb(info->note, info->n_note_bytes, JSON_ALLOW_NUL, NULL);
    upload->branches = calloc(info->n_branches, sizeof *upload->branches);
    upload->nodes = (struct node **)calloc(info->n_branches, sizeof(struct node *));
    if (!upload->branches || !upload->nodes) return call_out_of_memory(call);
    read_rules(call, upload);
    return call_is_well(call);
}

/* Its fork head may be out of date, since its parent can have gone back and on another way. And the
 * head is before any tokens that were pending. */
static size_t find_start(struct upload *upload, bough_tree *tree, size_t index)
{
    bough_snapshot_branch branch = branch_at(upload, index);
    const bough_token *ours, *theirs;
    size_t n_ours = 0, n_theirs = 0, n = 0;
    bough_snapshot_get_tokens(upload->snapshot, index, 0, &ours, &n_ours);
    bough_branch_get_tokens(tree, upload->branches[branch.parent], 0, &theirs, &n_theirs);
    size_t most = n_theirs - branch_at(upload, branch.parent).n_pending == branch.n_inherited
                      ? n_theirs
                      : MIN(n_theirs, branch.n_inherited);
    while (n < MIN(n_ours, most) && ours[n] == theirs[n]) n++;
    return n;
}

static size_t find_prompt(const struct upload *upload, bough_tree *tree, size_t index)
{
    bough_snapshot_branch root = branch_at(upload, index);
    json_int_t noted = json_integer_value(json_object_get(upload->note, "prompt_tokens"));
    size_t most = noted > 0 ? MIN((size_t)noted, root.n_tokens) : root.n_tokens - root.n_accepted;
    float *logprobs = calloc(root.n_tokens, sizeof *logprobs);
    if (noted > 0 || bough_branch_get_logprobs(tree, upload->branches[index], logprobs,
                                               root.n_tokens) != BOUGH_OK) {
        free(logprobs);
        return most;
    }
    size_t n = 0;
    while (n < most && isnan(logprobs[n])) n++;
    free(logprobs);
    return n;
}

/* The caller's to free. NULL for none, and with a fault. */
static struct given *read_bias(struct call *call, const struct node *node)
{
    const bough_bias_entry *entries;
    size_t n = 0;
    bough_branch_get_bias(node_tree(node), node->branch, &entries, &n);
    if (n == 0) return NULL;
    struct given *given = node->parent ? node->parent->profile.bias : NULL;
    if (given && given->settings.request.n_bias == n &&
        memcmp(given->settings.bias, entries, n * sizeof *entries) == 0) {
        given->n_holders++;
        return given;
    }
    given = given_create(call);
    if (given) given->settings.bias = calloc(n, sizeof *entries);
    if (given && given->settings.bias) {
        given->settings.request.bias = memcpy(given->settings.bias, entries, n * sizeof *entries);
        given->settings.request.n_bias = n;
    } else {
        call_out_of_memory(call);
    }
    return given;
}

static struct given *rule_at(const struct upload *upload, const json_t *ruled, size_t item)
{
    json_int_t index = json_integer_value(json_array_get(ruled, item));
    return index >= 0 && index < MAX_RULES ? upload->rules[index] : NULL;
}

static void read_profile(struct call *call, struct upload *upload, size_t index)
{
    struct node *node = upload->nodes[index];
    struct profile profile = node->parent ? node->parent->profile : (struct profile){0};
    node->format_at = node->parent ? node->parent->format_at : 0;
    json_t *ruled = json_array_get(json_object_get(upload->note, "ruled"), upload->next_ruled);
    if (ruled && (size_t)json_integer_value(json_array_get(ruled, 0)) == index) {
        upload->next_ruled++;
        profile.stop = rule_at(upload, ruled, 1);
        profile.format = rule_at(upload, ruled, 2);
        node->format_at = (size_t)json_integer_value(json_array_get(ruled, 3));
    }

    bough_snapshot_branch branch = branch_at(upload, index);
    const struct given *format = profile.format;
    struct given *opaque = NULL;
    if (!branch.has_grammar) {
        profile.format = NULL;
    } else if (!format || !(format->settings.request.grammar || format->is_opaque)) {
        profile.format = opaque = given_create(call);
        if (opaque) opaque->is_opaque = true;
        if (opaque) opaque->settings.format.kind = branch.grammar_kind;
        node->format_at = 0;
    }
    bough_branch_get_sampling(node_tree(node), node->branch, &profile.sampling,
                              sizeof profile.sampling);
    node->seed = profile.sampling.seed;
    node->n_streams = branch.n_children;
    node->has_stream = node->parent || branch.n_accepted > 0;
    profile.sampling.has_seed = false;
    profile.bias = read_bias(call, node);
    profile_assign(&node->profile, profile);
    given_free(profile.bias);
    given_free(opaque);
}

/* The commands leave an end token on its branch, and the routes do not. */
static void read_finish(const struct upload *upload, size_t index)
{
    struct node *node = upload->nodes[index];
    json_t *digits = json_object_get(upload->note, "finish");
    int digit = index < json_string_length(digits) ? json_string_value(digits)[index] - '0' : 0;
    if (digit == BOUGH_FINISH_STOP || digit == BOUGH_FINISH_LENGTH)
        node->finish = (bough_finish)digit;
    if (digits || !TAILQ_EMPTY(&node->children)) return;

    const bough_token *last;
    size_t n_tokens = node_info(node).n_tokens, n = 0;
    bough_boundary boundary = {0};
    bough_branch_get_boundary(node_tree(node), node->branch, &boundary, sizeof boundary);
    bough_branch_get_tokens(node_tree(node), node->branch, n_tokens - 1, &last, &n);
    bool has_ended = n > 0 && n_tokens > MAX(node->start, 1) &&
                     bough_token_is_end(node->tree->forest->model, *last);
    if (has_ended) node_rewind(node, n_tokens - 1);
    if (has_ended || boundary.stopped) node->finish = BOUGH_FINISH_STOP;
}

/* An ancestor gives up what it inherited and this child did not, so that each starts within its
 * parent's own tokens. */
static bool add_node(struct call *call, struct upload *upload, size_t index)
{
    bough_tree *tree = call->server->forest->branches;
    size_t parent = branch_at(upload, index).parent;
    bough_branch branch = upload->branches[index];
    struct node *node = parent == BOUGH_NO_PARENT
                            ? forest_add_root(call, branch, find_prompt(upload, tree, index))
                            : forest_add_child(call, upload->nodes[parent], branch,
                                               find_start(upload, tree, index));
    upload->nodes[index] = node;
    if (!node) return false;
    for (struct node *above = node->parent; above && above->start > node->start;
         above = above->parent)
        above->start = node->start;
    node->tree->n_prompt = node->tree->root->start;
    if (!node->parent) list_add(&upload->ids, json_string(node->id));
    read_profile(call, upload, index);
    return call_is_well(call);
}

static void load(struct call *call, void *user)
{
    struct upload *upload = user;
    bough_tree *tree = call->server->forest->branches;
    size_t n = upload->info.n_branches;
    if (!forest_has_room(call, upload->n_roots) ||
        !call_check(call, NULL, bough_tree_load(tree, upload->snapshot, upload->branches), NULL))
        return;
    for (size_t i = 0; i < n && add_node(call, upload, i); i++) continue;
    for (size_t i = 0; i < n && call_is_well(call); i++) read_finish(upload, i);
    for (size_t i = n; i-- > 0 && !call_is_well(call);) {
        if (upload->nodes[i])
            forest_prune(upload->nodes[i]);
        else
            bough_branch_prune(tree, upload->branches[i]);
    }
}

void route_upload(struct call *call)
{
    struct upload upload = {.ids = json_array()};
    if (generation_is_possible(call) && open_upload(call, &upload) && compute(call, load, &upload))
        call_send_json(
            call, json_pack("{s:O, s:O}", "id", json_array_get(upload.ids, 0), "ids", upload.ids));
    for (size_t i = 0; i < MAX_RULES; i++) given_free(upload.rules[i]);
    json_decref(upload.ids);
    json_decref(upload.note);
    free(upload.branches);
    free((void *)upload.nodes);
    bough_snapshot_free(upload.snapshot);
}
