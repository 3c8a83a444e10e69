#include "chat/markup.h"

#include "base/util.h"

#include <string.h>

enum match match_text(struct cursor *cursor, const char *text, size_t n_bytes)
{
    size_t n_shared = MIN(n_bytes, (size_t)(cursor->end - cursor->at));
    if (memcmp(cursor->at, text, n_shared) != 0) return MATCH_NO;
    cursor->at += n_shared;
    return n_shared == n_bytes ? MATCH_YES : MATCH_MORE;
}

bool markup_has_gap(const char *pattern, const char *at)
{
    return strchr(BLANKS "{}:,<", *at) || (at > pattern && strchr(BLANKS "{}:,>", at[-1]));
}

static enum match match_hole(struct cursor *cursor, char hole)
{
    const char *start = cursor->at;
    while (cursor->at < cursor->end && is_alphanumeric(*cursor->at) &&
           (hole == *MARKUP_ID || *cursor->at <= '9'))
        cursor->at++;
    if (cursor->at == cursor->end) return MATCH_MORE;
    return cursor->at > start ? MATCH_YES : MATCH_NO;
}

static enum match match_from(struct cursor *cursor, const char *pattern, const char *at)
{
    for (; *at; at++) {
        if (markup_has_gap(pattern, at))
            while (cursor->at < cursor->end && is_blank(*cursor->at)) cursor->at++;
        enum match match = MATCH_YES;
        if (*at == *MARKUP_MAYBE) {
            struct cursor without = *cursor;
            match = match_from(cursor, pattern, at + 1);
            if (match != MATCH_NO) return match;
            *cursor = without;
            at = strchr(at, *MARKUP_SURELY);
            continue;
        }
        if (*at == *MARKUP_ID || *at == *MARKUP_NUMBER)
            match = match_hole(cursor, *at);
        else if (*at != *MARKUP_SURELY && !is_blank(*at))
            match = match_text(cursor, at, 1);
        if (match != MATCH_YES) return match;
    }
    return MATCH_YES;
}

enum match match_markup(struct cursor *cursor, const char *pattern)
{
    return match_from(cursor, pattern, pattern);
}

size_t markup_trigger_length(const char *before)
{
    if (before[0] != '<' && !(before[0] == '[' && is_alphanumeric(before[1]))) return 0;
    size_t n = strcspn(before, BLANKS ">]" MARKUP_ID MARKUP_NUMBER MARKUP_MAYBE);
    return n + (before[n] == '>' || before[n] == ']');
}
