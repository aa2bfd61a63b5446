/* A flame graph as one picture, with no script, so that it shows wherever an image does. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

int svg_write(const struct profile *profile, FILE *out);
