/* The COMMAND target: a child that is held back until sampling has begun. */
#pragma once

#include <stdbool.h>

#include "session/targets.h"

/* Start from {0}. Without launch_prepare(), the other functions do nothing. */
struct launch {
    const char *program;
    pid_t pid; /* 0 once it has been waited for */
    int socket;
    int status; /* as a shell would report it */
};

/* Forks, and puts the child's pid in `target`. Logs its errors. */
int launch_prepare(struct launch *launch, char **command, struct target *target);
/* Lets the child exec. Logs its errors, and leaves 126 or 127 in `status`. */
int launch_release(struct launch *launch);
bool launch_has_ended(struct launch *launch);
void launch_signal(const struct launch *launch, int signal);
/* Waits for the child. One that was never released leaves without running anything. */
void launch_finish(struct launch *launch);
