/*
 * A child process that runs functions for us. A thread would not do: one that waits for a file
 * system may be past killing, and would keep us from exiting.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    SCOUT_QUESTION_MAX = 2048,
    SCOUT_ANSWER_MAX = 1 << 20,
};

struct scout_call {
    /* Returns the size of the answer, or a negative errno. It sees none of our later memory. */
    ssize_t (*run)(const struct scout_call *call);
    const void *question;
    size_t question_size;
    void *answer;
    size_t room;
    int fd; /* lent for the call, unless 0 */
};

/* Start from {0}. */
struct scout {
    pid_t pid;
    int socket;
    struct scout_desk *desk;
    uint64_t cpu_ns;
    bool slept; /* in the last call */
};

int scout_start(struct scout *scout);
/* -ETIMEDOUT if it was blocked for too long and -ECHILD if it died: stop it after either. */
ssize_t scout_ask(struct scout *scout, const struct scout_call *call);
/* It exits when it is next idle. The caller collects the pid that is returned. */
pid_t scout_stop(struct scout *scout);
