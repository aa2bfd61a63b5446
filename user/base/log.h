/* One-line messages on stderr. Arguments may be untrusted: control characters are escaped. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG,
};

/* Takes the place of stderr. `message` is valid UTF-8 on one line. */
typedef void (*log_sink)(void *context, enum log_level level, const char *message);

/* The level and the sink belong to the process, as stderr does. */
void log_set_level(enum log_level level);
void log_set_sink(log_sink sink, void *context);
bool log_enabled(enum log_level level);
/* The default sink, for sinks that only add to it. */
void log_to_stderr(void *context, enum log_level level, const char *message);

void log_message(enum log_level level, const char *format, ...) PRINTF_LIKE(2);

/* An error names the cause, then the remedy. */
#define log_error(...) log_message(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LOG_LEVEL_DEBUG, __VA_ARGS__)
