/*
 * A timer on each CPU that runs a BPF program. Per-task events would restart their period with
 * each new thread, and so miss short ones. Start from {0}.
 */
#pragma once

#include <stdint.h>

struct ticks {
    int *fds; /* by CPU; -1 where it is offline */
    int count;
};

/* Also after CPUs have come or gone: it replaces the timers that there were. */
int ticks_start(struct ticks *ticks, int cpus, uint64_t period_ns, int program_fd);
void ticks_stop(struct ticks *ticks);

/* A disabled timer. */
int tick_event_open(int cpu, uint64_t period_ns);
/* A number in /proc/sys/kernel. */
long perf_setting(const char *name, long fallback);
