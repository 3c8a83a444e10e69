/* Trackers, and which one each node and branch has. What they found is not stored: a load has them
 * read the tokens again. */
#include "snapshot/snapshot.h"

static bough_status read_tracker(struct unread *rest, bough_tracker **tracker)
{
    struct tracker_record record;
    const char *stops[BOUGH_MAX_STOPS];
    TRY(READ(rest, record));
    if (record.unit > BOUGH_UNIT_PARAGRAPH) return MALFORMED("%u is no unit", record.unit);
    if (record.n_stops > BOUGH_MAX_STOPS) return MALFORMED("too many stop strings");
    for (uint32_t i = 0; i < record.n_stops; i++) TRY(unread_string(rest, &stops[i]));
    const bough_tracker_options options = {sizeof options, stops, record.n_stops,
                                           .unit = (bough_unit)record.unit};
    return bough_tracker_create(&options, tracker);
}

/* A track that follows the node `after` starts there, or is that node's. */
static bough_status read_track(const bough_snapshot *snapshot, struct unread *rest, node_id after,
                               struct track_record *track)
{
    TRY(READ(rest, *track));
    if (track->tracker > snapshot->n_trackers) return MALFORMED("no such tracker");
    uint32_t start = track->tracker ? snapshot->history.nodes[after].depth : 0;
    const struct track_record *before = &snapshot->nodes[after].track;
    if (track->first == start ||
        (track->tracker == before->tracker && track->first == before->first))
        return BOUGH_OK;
    return MALFORMED("a tracker goes on from another");
}

bough_status snapshot_read_tracks(bough_snapshot *snapshot, struct unread *rest)
{
    uint32_t count;
    TRY(unread_count(rest, sizeof(struct tracker_record), &count));
    snapshot->trackers = mem_alloc((size_t)count + 1, sizeof(bough_tracker *));
    if (!snapshot->trackers) return FAIL_NO_MEMORY();
    snapshot->n_trackers = count;
    for (size_t i = 1; i <= count; i++) TRY(read_tracker(rest, &snapshot->trackers[i]));
    for (size_t i = 1; i <= snapshot->n_nodes; i++)
        TRY(read_track(snapshot, rest, snapshot->history.nodes[i].parent,
                       &snapshot->nodes[i].track));
    for (size_t i = 1; i <= snapshot->n_branches; i++) {
        struct saved_branch *branch = &snapshot->branches[i];
        TRY(read_track(snapshot, rest, branch->record.tip, &branch->track));
    }
    return BOUGH_OK;
}
