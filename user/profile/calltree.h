/* Stacks merged into a tree, from either end. Only the part that is large enough is ever built. */
#pragma once

#include "profile/profile.h"

struct calltree_opts {
    /* Roots are the running functions; below them come the lines that called them. */
    bool callers;
    /* Roots are commands, if the profile has more than one. */
    bool commands;
    uint64_t min_amount;
    size_t max_depth;
};

struct calltree_node {
    const char *command; /* if not NULL, the node has no function */
    uint32_t function;
    uint32_t line; /* 0 except for callers */
    size_t depth;  /* 0 for a root */
    uint64_t amount;
    uint64_t offset; /* the amount to its left, in a flame graph */
};

/* A node is followed by its children, the largest first. Start from {0}. */
struct calltree {
    struct calltree_node *nodes;
    size_t count;
    size_t capacity;
};

int calltree_build(struct calltree *tree, const struct profile *profile,
                   const struct calltree_opts *opts);
void calltree_free(struct calltree *tree);

/* Orders functions by name and place, so that ties don't depend on the order of the input. */
int function_compare(const struct profile *profile, uint32_t left, uint32_t right);
