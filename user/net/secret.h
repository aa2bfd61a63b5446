/* Credentials in files, which are read at every use so that they can be rotated. */
#pragma once

#include "base/buffer.h"

/* Replaces `secret` with the file's one line. -ENODATA if it has none, or several. */
int secret_read(const char *path, struct buffer *secret);
/* Logs why the file that `flag` names cannot be used. Accepts a NULL path. */
int secret_check(const char *flag, const char *path);
