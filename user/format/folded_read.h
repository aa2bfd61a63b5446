/* Reads folded text: ours, py-spy's, Tachyon's, Austin's and the plain kind. */
#pragma once

#include "format/source.h"

int folded_read(struct source *source, struct profile *profile);
