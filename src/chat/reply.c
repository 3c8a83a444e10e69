#include "chat/reply.h"

#include "base/alloc.h"
#include "base/sized.h"
#include "base/util.h"
#include "engine/model.h"

/* ---- Feeding ----------------------------------------------------------------------------- */

static void add_bytes(bough_reply *reply, const char *bytes, size_t n_bytes)
{
    for (size_t at = 0, length; at < n_bytes;) {
        size_t n_valid = reply->n_unfinished ? 0 : utf8_valid_prefix(bytes + at, n_bytes - at);
        build_bytes(&reply->text, bytes + at, n_valid);
        at += n_valid;
        if (at == n_bytes) break;

        reply->unfinished[reply->n_unfinished++] = bytes[at++];
        enum utf8_kind kind = utf8_next(reply->unfinished, reply->n_unfinished, &length);
        if (kind == UTF8_UNFINISHED) continue;
        if (kind == UTF8_WHOLE)
            build_bytes(&reply->text, reply->unfinished, length);
        else
            build_text(&reply->text, UTF8_REPLACEMENT);
        at -= reply->n_unfinished - length; /* the byte that broke it may start another */
        reply->n_unfinished = 0;
    }
}

/* A feed's deltas are the ends of their parts, in order. */
static void point_deltas(bough_reply *reply)
{
    size_t n_later[] = {[BOUGH_DELTA_CONTENT] = 0, [BOUGH_DELTA_REASONING] = 0};
    for (size_t i = reply->n_deltas; i-- > 0;) {
        bough_delta *delta = &reply->deltas[i];
        if (delta->kind == BOUGH_DELTA_CALL) {
            delta->text = reply->calls[delta->call].name;
            continue;
        }
        const struct builder *part = part_of(reply, delta->kind, delta->call);
        size_t from_end = delta->n_bytes;
        if (delta->kind != BOUGH_DELTA_ARGUMENTS) from_end = n_later[delta->kind] += from_end;
        delta->text = part->bytes + part->n_bytes - from_end;
    }
}

static bough_status read_on(bough_reply *reply, const bough_delta **deltas, size_t *n_deltas)
{
    reply->n_deltas = 0;
    reply_take_steps(reply);
    TRY(reply->status);
    point_deltas(reply);
    if (deltas) *deltas = reply->deltas;
    if (n_deltas) *n_deltas = reply->n_deltas;
    return BOUGH_OK;
}

static bough_status check_open(const bough_reply *reply)
{
    if (reply->status != BOUGH_OK) return FAIL(reply->status, "the reply has failed earlier");
    return reply->has_ended ? FAIL(BOUGH_EINVAL, "the reply has been finished") : BOUGH_OK;
}

bough_status bough_reply_feed(bough_reply *reply, const char *bytes, size_t n_bytes,
                              const bough_delta **deltas, size_t *n_deltas)
{
    REQUIRE(reply);
    if (n_bytes > 0) REQUIRE(bytes);
    TRY(check_open(reply));
    add_bytes(reply, bytes, n_bytes);
    return read_on(reply, deltas, n_deltas);
}

bough_status bough_reply_feed_token(bough_reply *reply, bough_token token,
                                    const bough_delta **deltas, size_t *n_deltas)
{
    REQUIRE(reply);
    const bough_model *model = reply->form->model;
    if (!model) return FAIL(BOUGH_EINVAL, "the template has no model, so a reply has no tokens");
    const char *bytes;
    size_t n_bytes;
    TRY(bough_token_get_bytes(model, token, &bytes, &n_bytes));
    unsigned flags = model->tokens.flags[token];
    if (flags && ((flags & BOUGH_TOKEN_END) || !reply_form_reads(reply->form, bytes, n_bytes)))
        n_bytes = 0;
    return bough_reply_feed(reply, bytes, n_bytes, deltas, n_deltas);
}

bough_status bough_reply_finish(bough_reply *reply, const bough_delta **deltas, size_t *n_deltas)
{
    REQUIRE(reply);
    TRY(check_open(reply));
    if (reply->n_unfinished > 0) build_text(&reply->text, UTF8_REPLACEMENT);
    reply->has_ended = true;
    return read_on(reply, deltas, n_deltas);
}

/* ---- Replies ----------------------------------------------------------------------------- */

bough_status bough_reply_create(bough_reply_form *form, bough_reply **reply)
{
    REQUIRE(form);
    REQUIRE(reply);
    bough_reply *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    bough_status status =
        form->arbiter ? bough_matcher_create(form->arbiter, &made->arbiter) : BOUGH_OK;
    if (status != BOUGH_OK) {
        bough_free(made);
        return status;
    }
    atomic_fetch_add(&form->n_holders, 1);
    made->form = form;
    made->may_call = form->may_call;
    *reply = made;
    return BOUGH_OK;
}

void bough_reply_free(bough_reply *reply)
{
    if (!reply) return;
    for (size_t i = 0; i < reply->n_calls; i++) bough_free(reply->calls[i].arguments.bytes);
    void *arrays[] = {reply->text.bytes, reply->reasoning.bytes, reply->content.bytes,
                      reply->calls,      reply->lent_calls,      reply->deltas};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) bough_free(arrays[i]);
    bough_matcher_free(reply->arbiter);
    bough_reply_form_free(reply->form);
    bough_free(reply);
}

bough_status bough_reply_get_parts(bough_reply *reply, bough_reply_parts *parts, size_t size)
{
    REQUIRE(reply);
    REQUIRE(parts);
    TRY(RESERVE(reply->lent_calls, reply->lent_capacity, reply->n_calls));
    for (size_t i = 0; i < reply->n_calls; i++) {
        const struct call *call = &reply->calls[i];
        reply->lent_calls[i] = (bough_tool_call){call->name, built_text(&call->arguments),
                                                 call->arguments.n_bytes, call->complete};
    }
    const bough_reply_parts ours = {
        built_text(&reply->reasoning), reply->reasoning.n_bytes, built_text(&reply->content),
        reply->content.n_bytes,        reply->lent_calls,        reply->n_calls};
    sized_write(parts, size, &ours, sizeof ours);
    return BOUGH_OK;
}
