/* The call graph for Graphviz, pruned to a size that can be read. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

int dot_write(const struct profile *profile, FILE *out);
