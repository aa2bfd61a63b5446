/* Adds up profiles that may differ in rate, kind and time. Start from {0}. */
#pragma once

#include "profile/view.h"

enum merge_conflict {
    MERGE_FITS,
    MERGE_KINDS_DIFFER,
    MERGE_RATE_UNKNOWN, /* one side has times and the other only counts */
    MERGE_TOO_LARGE,
};

struct merge {
    struct profile *sum;    /* NULL until something is added; the owner frees it */
    enum profile_kind kind; /* of the parts that state one */
    uint64_t count;
    uint64_t weight_ns;
};

enum merge_conflict merge_check(const struct merge *merge, const struct profile *part);
/* Call only for a part that fits. The sum keeps every weight, and takes the shortest period. */
int merge_add(struct merge *merge, const struct profile *part, const struct view_opts *view);
/* The same, but saves copying the first part: it becomes the sum, and `*part` NULL. */
int merge_take(struct merge *merge, struct profile **part);

/* "cpu", "wait", "wall", "gil", or "time" if unknown. */
const char *profile_kind_name(enum profile_kind kind);
