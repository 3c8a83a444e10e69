#include "page.h"

#include "../call.h"

#include <microhttpd.h>
#include <string.h>

void route_page(struct call *call)
{
    const char *name = call->capture[0] ? call->capture : "index.html";
    const struct page_file *file = page_files;
    while (file->name && strcmp(file->name, name) != 0) file++;
    if (!file->name) {
        call_fail(call, MHD_HTTP_NOT_FOUND, "unknown_url", "the page has no such file");
        return;
    }
    struct text text = {0};
    text_add(&text, (const char *)file->bytes, file->n_bytes);
    call_send_text(call, MHD_HTTP_OK, file->type, &text);
}
