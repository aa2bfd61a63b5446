/* Callgrind's format, for KCachegrind and callgrind_annotate. Calls stand for samples. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

int callgrind_write(const struct profile *profile, FILE *out);
