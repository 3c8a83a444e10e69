/* The page at "/". The build turns the folder files/ into a table. */
#ifndef SERVER_PAGE_PAGE_H
#define SERVER_PAGE_PAGE_H

#include <stddef.h>

struct call;

struct page_file {
    const char *name, *type;
    const unsigned char *bytes;
    size_t n_bytes;
};

/* Ends with a row that has no name. */
extern const struct page_file page_files[];

/* Answers with the file that the call's capture names, and without one with the page itself. */
void route_page(struct call *call);

#endif
