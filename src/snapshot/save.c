/* Writing an outline out. Each section is put twice: first to learn its length, which costs no copy
 * of a cell, and then for real. So a file is written from front to back, and memory allocated once.
 */
#include "base/sized.h"
#include "base/util.h"
#include "snapshot/outline.h"
#include "snapshot/sink.h"

#include <string.h>

struct save {
    struct outline outline;
    bough_save_options options;
    uint64_t section_bytes[N_SECTIONS], n_bytes;
};

void bough_save_options_init(bough_save_options *options, size_t size)
{
    const bough_save_options defaults = {0};
    sized_init(options, size, &defaults, sizeof defaults);
}

/* ---- The sections ------------------------------------------------------------------------ */

static void put_name(struct sink *sink, const char *name)
{
    size_t n_bytes = snapshot_name_length(name, strlen(name));
    sink_put_u32(sink, n_bytes);
    sink_put(sink, name, n_bytes);
}

static void put_model(struct sink *sink, const struct save *save)
{
    const bough_tree *tree = save->outline.tree;
    const bough_model *model = tree->model;
    const struct model_record record = {model->fingerprint, model->tokens.n_tokens,
                                        model->n_context, model->n_sections,
                                        tree->shape.cache_type};
    PUT(sink, record);
    put_name(sink, model->architecture);
    put_name(sink, model->name);
}

static void put_form(struct sink *sink, const struct save *save)
{
    const struct cell_layout *layout = &save->outline.layout;
    const struct form_record record = {layout->cell_bytes, layout->state_bytes, layout->hash};
    PUT(sink, record);
}

static void put_note(struct sink *sink, const struct save *save)
{
    sink_put(sink, save->options.note, save->options.n_note_bytes);
}

static void put_map(struct sink *sink, const struct save *save)
{
    const bough_tree *tree = save->outline.tree;
    const int32_t *places = tree->biases.places;
    for (bough_token token = 0; places && token < tree->model->tokens.n_tokens; token++)
        if (!vocab_map_lacks(places, token)) PUT(sink, token);
}

static void put_pieces(struct sink *sink, const struct save *save)
{
    const struct token_table *table = &save->outline.tree->model->tokens;
    sink_put_u32(sink, save->outline.n_pieces);
    for (bough_token token = 0; token < table->n_tokens; token++) {
        if (!save->outline.has_token[token]) continue;
        size_t n_bytes;
        const char *bytes = table_bytes(table, token, &n_bytes);
        const struct piece_record record = {
            token, table_is_silent(table, token) ? PIECE_CONTROL : 0, (uint32_t)n_bytes};
        PUT(sink, record);
        sink_put(sink, bytes, n_bytes);
    }
}

static void put_grammar(struct sink *sink, const struct origin *origin)
{
    const bough_grammar_options *options = &origin->options;
    const struct grammar_record record = {
        .kind = origin->kind,
        .flags = (options->lenient ? GRAMMAR_LENIENT : 0) |
                 (options->after_trigger ? GRAMMAR_AFTER_TRIGGER : 0),
        .max_work = options->max_work,
        .max_memory = options->max_memory,
        .max_blanks = options->max_blanks,
        .n_tokens = (uint32_t)options->n_trigger_tokens,
        .n_patterns = (uint32_t)options->n_trigger_patterns,
        .n_bytes = (uint32_t)origin->n_bytes,
    };
    PUT(sink, record);
    sink_put(sink, options->trigger_tokens, options->n_trigger_tokens * sizeof(bough_token));
    for (size_t i = 0; i < options->n_trigger_patterns; i++)
        sink_put(sink, options->trigger_patterns[i], strlen(options->trigger_patterns[i]) + 1);
    sink_put(sink, origin->text, origin->n_bytes);
}

static void put_grammars(struct sink *sink, const struct save *save)
{
    const struct numbering *grammars = &save->outline.grammars;
    sink_put_u32(sink, grammars->items.n);
    for (size_t i = 0; i < grammars->items.n; i++) put_grammar(sink, grammars->items.at[i]);
}

static void put_biases(struct sink *sink, const struct save *save)
{
    const struct numbering *biases = &save->outline.biases;
    sink_put_u32(sink, biases->items.n);
    for (size_t i = 0; i < biases->items.n; i++) {
        size_t n_entries;
        const bough_bias_entry *entries = bias_entries(biases->items.at[i], &n_entries);
        sink_put_u32(sink, n_entries);
        sink_put(sink, entries, n_entries * sizeof *entries);
    }
}

static void put_row(struct sink *sink, const bough_tree *tree, const struct row *row)
{
    sink_put_u32(sink, (row->edited ? LOGITS_EDITED : 0) | (row->logits ? 0 : LOGITS_DROPPED));
    if (!row->logits) return;
    const int32_t *places = tree->biases.places;
    if (!places) sink_put(sink, row->logits, tree->rows.n_vocab * sizeof *row->logits);
    for (bough_token token = 0; places && (size_t)token < tree->rows.n_vocab; token++)
        if (!vocab_map_lacks(places, token)) PUT(sink, row->logits[token]);
}

static void put_logits(struct sink *sink, const struct save *save)
{
    const struct numbering *logits = &save->outline.logits;
    sink_put_u32(sink, logits->items.n);
    for (size_t i = 0; i < logits->items.n; i++)
        put_row(sink, save->outline.tree, logits->items.at[i]);
}

static void put_nodes(struct sink *sink, const struct save *save)
{
    for (size_t i = 0; i < save->outline.nodes.n; i++) PUT(sink, save->outline.nodes.at[i].record);
}

static void put_branches(struct sink *sink, const struct save *save)
{
    for (size_t i = 0; i < save->outline.branches.n; i++) PUT(sink, save->outline.branches.at[i]);
}

/* How many nodes from index `first` on have cells and follow each other, up to `most`. */
static size_t run_of_cells(const struct outline *outline, size_t first, size_t most)
{
    size_t n = 0;
    for (; n < most && first + n < outline->nodes.n; n++) {
        const struct node_record *record = &outline->nodes.at[first + n].record;
        if (!(record->flags & NODE_HAS_CELL) || (n > 0 && record->parent != first + n)) break;
    }
    return n;
}

static void put_cells(struct sink *sink, const struct save *save)
{
    const struct outline *outline = &save->outline;
    if (outline->layout.cell_bytes == 0) return;
    size_t most = cells_per_call(outline->tree->context);
    for (size_t i = 0, n; i < outline->nodes.n; i += MAX(n, 1)) {
        n = run_of_cells(outline, i, most);
        uint8_t *records = n > 0 ? sink_room(sink, n * outline->layout.cell_bytes) : NULL;
        if (records)
            sink->status =
                parking_read_cells(outline->tree, outline->nodes.at[i + n - 1].id, n, records);
    }
}

static void put_checkpoints(struct sink *sink, const struct save *save)
{
    const struct outline *outline = &save->outline;
    for (size_t i = 0; i < outline->nodes.n; i++) {
        const struct listed_node *node = &outline->nodes.at[i];
        if (!node->has_state) continue;
        const struct stored *stored = outline->tree->history.nodes[node->id].checkpoint;
        bool lasting = !node->is_end || (stored && stored->kind == STORED_LANDMARK);
        const struct checkpoint_record record = {(uint32_t)i + 1, lasting ? CHECKPOINT_LASTING : 0,
                                                 node->logits};
        PUT(sink, record);
        uint8_t *state = sink_room(sink, outline->layout.state_bytes);
        if (state) sink->status = parking_read_state(outline->tree, node->id, state);
    }
}

static void put_tracker(struct sink *sink, const bough_tracker *tracker)
{
    const bough_tracker_options *options = &tracker->options;
    const struct tracker_record record = {options->unit == BOUGH_UNIT_CUSTOM ? BOUGH_UNIT_NONE
                                                                             : options->unit,
                                          (uint32_t)options->n_stops};
    PUT(sink, record);
    for (size_t i = 0; i < options->n_stops; i++)
        sink_put(sink, options->stops[i], strlen(options->stops[i]) + 1);
}

static void put_tracks(struct sink *sink, const struct save *save)
{
    const struct outline *outline = &save->outline;
    const struct numbering *trackers = &outline->trackers;
    if (trackers->items.n == 0) return;
    sink_put_u32(sink, trackers->items.n);
    for (size_t i = 0; i < trackers->items.n; i++) put_tracker(sink, trackers->items.at[i]);
    for (size_t i = 0; i < outline->nodes.n; i++) PUT(sink, outline->nodes.at[i].track);
    for (size_t i = 0; i < outline->branches.n; i++) PUT(sink, outline->branch_tracks.at[i]);
}

static void (*const put_section[N_SECTIONS])(struct sink *, const struct save *) = {
    [SECTION_MODL] = put_model,    [SECTION_FORM] = put_form,   [SECTION_NOTE] = put_note,
    [SECTION_VMAP] = put_map,      [SECTION_TEXT] = put_pieces, [SECTION_GRAM] = put_grammars,
    [SECTION_BIAS] = put_biases,   [SECTION_LOGI] = put_logits, [SECTION_NODE] = put_nodes,
    [SECTION_BRCH] = put_branches, [SECTION_CELL] = put_cells,  [SECTION_CKPT] = put_checkpoints,
    [SECTION_TRAK] = put_tracks,
};

/* ---- The whole --------------------------------------------------------------------------- */

static bool is_left_out(const struct save *save, enum section_id id)
{
    return section_may_be_absent(id) && save->section_bytes[id] == 0;
}

static void warn_of_callbacks(const struct numbering *trackers)
{
    for (size_t i = 0; i < trackers->items.n; i++) {
        const bough_tracker *tracker = trackers->items.at[i];
        if (tracker->options.unit != BOUGH_UNIT_CUSTOM) continue;
        log_line(BOUGH_LOG_WARNING,
                 "a callback cannot be saved, so a custom tracker keeps only its stop strings");
        return;
    }
}

/* `save` starts zeroed. Release its outline after a failure too. */
static bough_status prepare(struct save *save, bough_tree *tree, const bough_save_options *options)
{
    bough_save_options *ours = &save->options;
    TRY(sized_read(ours, sizeof *ours, options, "bough_save_options"));
    if (ours->n_note_bytes > 0 && !ours->note) return FAIL(BOUGH_EINVAL, "the note is NULL");
    if (ours->n_note_bytes > BOUGH_MAX_NOTE_BYTES)
        return FAIL(BOUGH_ELIMIT, "the note has %zu bytes, and the most is %zu", ours->n_note_bytes,
                    BOUGH_MAX_NOTE_BYTES);
    TRY(slots_check_not_steering(&tree->slots));
    struct branch *top = &tree->slots.branches[NO_SLOT];
    if (ours->top != 0) TRY(slots_find(&tree->slots, ours->top, &top));
    TRY(outline_make(&save->outline, tree, slots_id(&tree->slots, top)));
    warn_of_callbacks(&save->outline.trackers);

    save->n_bytes = sizeof(struct file_head) + CHECKSUM_BYTES;
    for (enum section_id i = 0; i < N_SECTIONS; i++) {
        struct sink counter = {0};
        put_section[i](&counter, save);
        save->section_bytes[i] = counter.n_bytes;
        if (!is_left_out(save, i)) save->n_bytes += sizeof(struct section_head) + counter.n_bytes;
    }
    return BOUGH_OK;
}

static bough_status write_all(const struct save *save, struct sink *sink, struct replacement *file)
{
    TRY(sink_open(sink, file, save->n_bytes));
    struct file_head head = {.version = SNAPSHOT_VERSION, .n_bytes = save->n_bytes};
    memcpy(head.magic, SNAPSHOT_MAGIC, sizeof head.magic);
    head.checksum = snapshot_head_checksum(&head);
    PUT(sink, head);
    for (enum section_id id = 0; id < N_SECTIONS; id++) {
        if (is_left_out(save, id)) continue;
        struct section_head section = {.flags = SECTION_REQUIRED,
                                       .n_bytes = save->section_bytes[id]};
        memcpy(section.tag, section_tag(id), sizeof section.tag);
        PUT(sink, section);
        put_section[id](sink, save);
    }
    return sink_finish(sink);
}

bough_status bough_tree_save(bough_tree *tree, const char *path, const bough_save_options *options)
{
    REQUIRE(tree);
    REQUIRE(path);
    struct save save = {0};
    struct sink sink = {0};
    struct replacement file;
    bough_status status = prepare(&save, tree, options);
    if (status == BOUGH_OK) status = replace_begin(&file, path);
    if (status == BOUGH_OK) status = replace_end(&file, write_all(&save, &sink, &file));
    sink_release(&sink);
    outline_release(&save.outline);
    return status;
}

bough_status bough_tree_save_memory(bough_tree *tree, const bough_save_options *options,
                                    void **bytes, size_t *n_bytes)
{
    REQUIRE(tree);
    REQUIRE(bytes);
    REQUIRE(n_bytes);
    struct save save = {0};
    struct sink sink = {0};
    bough_status status = prepare(&save, tree, options);
    if (status == BOUGH_OK) status = write_all(&save, &sink, NULL);
    if (status == BOUGH_OK) {
        *bytes = sink.buffer;
        *n_bytes = sink.n_buffered;
        sink.buffer = NULL;
    }
    sink_release(&sink);
    outline_release(&save.outline);
    return status;
}
