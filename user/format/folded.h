/* Folded stacks: one line a stack, outermost frame first. docs/folded.md has the grammar. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

int folded_write(const struct profile *profile, FILE *out);
int folded_write_gzip(const struct profile *profile, FILE *out);
