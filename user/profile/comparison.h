/* Two profiles set against each other, function by function. */
#pragma once

#include "profile/profile.h"

/* In the merged profile: "old" or "new". */
#define COMPARISON_LABEL "side"

enum {
    /* A change of up to this many standard deviations is taken for sampling noise. */
    COMPARISON_SIGMAS = 3
};

enum side {
    SIDE_OLD,
    SIDE_NEW,
    SIDE_COUNT,
};

struct change {
    uint64_t amounts[SIDE_COUNT];
    uint64_t counts[SIDE_COUNT];
};

struct function_change {
    struct change self;
    struct change total;
};

struct comparison_side {
    const char *name;
    const struct profile *profile;
};

/* Fill in `sides`, which must be of one kind and both timed or both not, and zero the rest. */
struct comparison {
    struct comparison_side sides[SIDE_COUNT];
    /* Both sides' samples, with no lines. A function is a name in a file, wherever it stands. */
    struct profile *merged;
    struct function_change *functions; /* by id in `merged` */
    struct change whole;
    double period_ratio; /* the old sampling period over the new */
};

int comparison_run(struct comparison *comparison);
void comparison_free(struct comparison *comparison);

/* New minus old. */
double change_delta(const struct change *change);
/* The largest difference that sampling alone would explain. */
double change_margin(const struct comparison *comparison, const struct change *change);
bool change_is_noise(const struct comparison *comparison, const struct change *change);
