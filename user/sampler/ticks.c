#include "sampler/ticks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/buffer.h"

int tick_event_open(int cpu, uint64_t period_ns)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .disabled = 1,
        .exclude_idle = 1,
    };
    long fd = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? -errno : (int)fd;
}

static int start_one(int *slot, int cpu, uint64_t period_ns, int program_fd)
{
    int fd = tick_event_open(cpu, period_ns), err = 0;

    if (fd < 0 && fd != -ENODEV)
        return fd;
    if (*slot >= 0)
        close(*slot);
    *slot = fd < 0 ? -1 : fd;
    if (fd >= 0 &&
        (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) || ioctl(fd, PERF_EVENT_IOC_ENABLE, 0)))
        err = -errno;
    return err;
}

int ticks_start(struct ticks *ticks, int cpus, uint64_t period_ns, int program_fd)
{
    int err = 0;

    if (!ticks->fds) {
        ticks->fds = calloc(cpus, sizeof(*ticks->fds));
        if (!ticks->fds)
            return -ENOMEM;
        for (ticks->count = 0; ticks->count < cpus; ticks->count++)
            ticks->fds[ticks->count] = -1;
    }
    for (int cpu = 0; cpu < ticks->count && !err; cpu++)
        err = start_one(&ticks->fds[cpu], cpu, period_ns, program_fd);
    return err;
}

void ticks_stop(struct ticks *ticks)
{
    /* Closing one is slow, so all stop first. */
    for (int cpu = 0; cpu < ticks->count; cpu++)
        if (ticks->fds[cpu] >= 0)
            ioctl(ticks->fds[cpu], PERF_EVENT_IOC_DISABLE, 0);
    for (int cpu = 0; cpu < ticks->count; cpu++)
        if (ticks->fds[cpu] >= 0)
            close(ticks->fds[cpu]);
    free(ticks->fds);
    *ticks = (struct ticks){0};
}

long perf_setting(const char *name, long fallback)
{
    struct buffer text = {0};
    char path[96];
    long value;

    snprintf(path, sizeof(path), "/proc/sys/kernel/%s", name);
    value = buffer_read_file(&text, AT_FDCWD, path, 64) ? fallback
                                                        : strtol(buffer_text(&text), NULL, 10);
    buffer_free(&text);
    return value;
}
