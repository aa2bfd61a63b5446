/* What cProfile saves and Python's pstats module loads. Calls stand for samples. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

int pstats_write(const struct profile *profile, FILE *out);
