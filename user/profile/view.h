/* Copies samples between profiles, dropping the detail that the user did not ask for. */
#pragma once

#include "profile/profile.h"

enum group_by {
    GROUP_BY_PROCESS,
    GROUP_BY_COMMAND,
    GROUP_BY_CONTAINER,
    GROUP_BY_NONE,
};

struct view_opts {
    enum group_by group_by;
    bool no_threads;
    bool no_lines;
};

int group_by_parse(const char *text, enum group_by *group_by);

/* Adds the samples of `from` to `into`. Samples that become equal are merged. */
int view_merge(struct profile *into, const struct profile *from, const struct view_opts *opts);
/* A new profile with the metadata and the samples of `from`. */
int view_new(const struct profile *from, const struct view_opts *opts, struct profile **out);
