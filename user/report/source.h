/* Lines of source files. A profile names them, so the paths are untrusted, and we may be root. */
#pragma once

#include <sys/types.h>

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

/* The files of a running process, as it sees them. Start from {tid}, any live thread of it. */
struct live_source {
    pid_t tid;
    uint64_t spent_ns; /* past a limit, no more lines are found */
};

bool source_live_line(struct live_source *source, const struct profile *profile,
                      const struct profile_frame *frame, struct buffer *text);
