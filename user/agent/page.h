/* The agent's page: a form that chooses a time range and a pod, above their flame graph. */
#pragma once

#include "agent/history.h"

/* As the user wrote them. */
struct page_form {
    const char *since;
    const char *until;
    const char *source;
};

/* With no history, the page shows `problem` in place of the graph. */
void page_write(const struct page_form *form, const struct history *history, const char *problem,
                struct buffer *out);
