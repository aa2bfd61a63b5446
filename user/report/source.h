/* Lines of source files. A profile names them, so the paths are untrusted, and we may be root. */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

enum source_result {
    SOURCE_MISSING,
    SOURCE_FOUND,
    SOURCE_NEWER, /* found, in a file that was written after the recording ended */
};

/* Replaces `text` with a line of the function's file: trimmed, cut short and safe to show. */
enum source_result source_line(const struct profile *profile, uint32_t function, uint32_t line,
                               struct buffer *text);
