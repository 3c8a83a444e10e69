/* A queue that runs through its items, from which any item can be taken. An item's first member is
 * its link. The queue itself is a link too, and must not move. */
#ifndef BOUGH_BASE_LIST_H
#define BOUGH_BASE_LIST_H

#include <stddef.h>

struct link {
    struct link *older, *newer; /* NULL while the item is in no queue */
};

static inline void list_init(struct link *list)
{
    list->older = list->newer = list;
}

static inline void list_remove(struct link *link)
{
    if (!link->older) return;
    link->older->newer = link->newer;
    link->newer->older = link->older;
    *link = (struct link){0};
}

/* Makes the item the newest, whether or not it was in the queue. */
static inline void list_touch(struct link *list, struct link *link)
{
    list_remove(link);
    *link = (struct link){list->older, list};
    list->older->newer = link;
    list->older = link;
}

/* NULL if there is none. */
static inline void *list_oldest(const struct link *list)
{
    return list->newer == list ? NULL : list->newer;
}

#endif
