/* Finds the interpreter in a live process. Each binary is read once, whoever maps it. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "python/binary.h"

struct finder;

struct finder_opts {
    /* Told of each binary when it is first read, and again after `forget`. Both may be NULL. */
    int (*learn)(void *context, pid_t pid, int fd, const struct python_binary *binary);
    void (*forget)(void *context);
    void *context;
};

/* From worst to best: of several in one process, the best is reported. */
enum python_state {
    PYTHON_ABSENT,
    PYTHON_NOT_STARTED,
    PYTHON_UNSUPPORTED,
    PYTHON_RUNNING,
};

struct python_process {
    enum python_state state;
    struct python_binary binary;
    uint64_t runtime;
    uint64_t code_address; /* somewhere in the interpreter's machine code */
    bool in_executable;
    bool stock; /* in the executable or a launcher's library, and so never unmapped */
    char path[PATH_MAX];
};

int finder_new(const struct finder_opts *opts, struct finder **out);
void finder_free(struct finder *finder);
/* Fails with -ESRCH if the process is gone, and with -EACCES if we may not look. */
int finder_scan(struct finder *finder, pid_t pid, struct python_process *found);
